/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/ledger.h"

/* The guests that a drain has stopped. A guest leaves this list at its next launch, or when it is deleted. */

/* Keeps the state that was noted first, since the drain itself may resume a guest. */
int drained_add(Ledger *ledger, const Uuid *uuid, bool paused, Error *error);
int drained_remove(Ledger *ledger, const Uuid *uuid, Error *error);
/* With `only_running`, removes only the guests that did not stop after all. */
int drained_clear(Ledger *ledger, bool only_running, Error *error);

/* The first stopped one whose name follows `after`, or REFUSAL_NOT_FOUND without a reason. */
int drained_find_next(Ledger *ledger, const char *after, Guest *ret, bool *ret_paused, Error *error);
