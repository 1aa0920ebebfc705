/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"
#include "daemon/ledger/events.h"

/* Events that are not changes to the ledger. Failing to record one is logged, and stops nothing. */

void event_log_guest(Core *core, const Guest *guest, const char *kind, const char *format, ...)
    _printf_(4, 5);
#define event_log_host(core, ...) event_log_guest((core), &(const Guest){0}, __VA_ARGS__)
/* A domain was not admitted. */
void event_log_refusal(Core *core, const Domain *domain, int r, const Error *error);
void event_log_add(Core *core, Event *event);
