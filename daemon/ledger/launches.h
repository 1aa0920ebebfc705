/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/ledger.h"

/* The records of a guest's latest launches. They go when its count of launches does. */
#define LAUNCHES_KEPT 8

/* Does nothing if the guest is gone, or that launch has its record. */
int launches_add(Ledger *ledger, const Uuid *uuid, uint64_t number, const char *record, Error *error);
/* Leaves `ret` alone if there is none. */
int launches_read(Ledger *ledger, const Uuid *uuid, uint64_t number, json_t **ret, Error *error);
