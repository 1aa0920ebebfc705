/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/arguments.h"
#include "cli/common/table.h"
#include "lib/attest/evidence-check.h"

/* What 'verify --nonce' has of its own, for a passthrough guest. */

int evidence_from_file(const char *path, PassthroughEvidence *ret, Error *error);
int evidence_demands_from_arguments(const Arguments *arguments, EvidenceDemands *ret, Error *error);

/* Adds the fields of a result's "guest". */
void add_vouched_guest(Table *table, json_t *guest);
