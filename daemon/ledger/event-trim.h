/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/events.h"

/* Call it right after adding an event, in the same transaction. */
int events_trim(Ledger *ledger, Error *error);
