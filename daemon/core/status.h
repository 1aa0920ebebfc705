/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/caller.h"
#include "daemon/core/core.h"
#include "daemon/ledger/launches.h"

/* What nsevd tells a caller about one guest. */
typedef struct GuestStatus {
    GuestState state;
    Protection protection; /* as far as it is known to be in force */
    const char *evidence;  /* how that is known */
    RangeSet ranges;
    StringList problems;
    StoredCheck check;
} GuestStatus;

void guest_status_done(GuestStatus *status);
/* Text that may quote a tenant's XML is shown only to a caller who acts for that tenant. */
int status_of_guest(Core *core, const Caller *caller, const Guest *guest, GuestStatus *ret, Error *error);
GuestState status_shown_state(Core *core, const Guest *guest);

/* A guest's name can look like a UUID. With `strictly`, such text is matched only against UUIDs. */
int status_find_guest(Core *core, const char *uuid_or_name, bool strictly, Guest *ret, Error *error);

/* What the host offers, each as "virtualization/sev-snp", and why it lacks the rest. */
void status_list_offers(const Target *target, StringList *offers, StringList *unavailable);
