/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/trail.h"
#include "daemon/manager.h"

/* Events that are not changes to the ledger. Failing to record one is logged, and stops nothing. */

void audit_host(Manager *manager, const char *kind, const char *format, ...) _printf_(3, 4);
void audit_guest(Manager *manager, const Guest *guest, const char *kind, const char *format, ...)
    _printf_(4, 5);
/* A domain was not admitted. */
void audit_refusal(Manager *manager, const Domain *domain, int r, const Error *error);
void audit_event(Manager *manager, Event *event);
