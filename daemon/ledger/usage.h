/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/ledger.h"

/* What the claims add up to. */

/* What all guests but `uuid` hold. */
int ledger_read_usage(Ledger *ledger, const Uuid *uuid, const char *tenant, Usage *ret, Error *error);
/* Only its `by_tenant`. */
int ledger_read_tenant_usage(Ledger *ledger, const Uuid *uuid, const char *tenant, Usage *usage,
                             Error *error);
/* Adds its `by_rule`, which takes time for each tenant that holds something. */
int ledger_read_rule_usage(Ledger *ledger, const Uuid *uuid, const Policy *policy, Usage *usage,
                           Error *error);
/* The tenants that hold something, in order, as tenant_fold() spells them. */
int ledger_list_tenants(Ledger *ledger, uint64_t limit, StringList *ret, Error *error);
/* What unmanaged guests hold. */
int ledger_read_unmanaged(Ledger *ledger, Amounts *ret, Error *error);
int ledger_read_ranges(Ledger *ledger, const Uuid *uuid, RangeSet *ret, Error *error);

typedef int (*RangeVisitor)(Range range, const char *guest_name, void *userdata);
int ledger_list_ranges(Ledger *ledger, RangeVisitor visit, void *userdata, Error *error);
