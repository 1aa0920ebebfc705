/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/manager.h"
#include "lib/base/blob.h"

/* The claim of one launch, from the first hook to the last. Nothing here calls libvirt or waits for it. */

/* Claims for the XML that libvirt is about to run, or refuses. The reasons are ready for virsh to show. */
int launch_prepare(Manager *manager, const Uuid *uuid, const char *xml, Error *error);
void launch_started(Manager *manager, const Uuid *uuid);
void launch_ended(Manager *manager, const Uuid *uuid);
/* Acts on the releases, of one domain or of all, that libvirt has yet to confirm. Returns whether it did. */
bool launch_believe_releases(Manager *manager, const Uuid *only);

/* Claims what an admitted domain needs. */
int launch_claim(Manager *manager, const Domain *domain, const char *request, const Verdict *verdict,
                 GuestState state, Error *error);
/* Counts a domain that runs without having been admitted. */
int launch_count(Manager *manager, const Domain *domain, const char *xml, GuestState state, Error *error);
/* The launch is over. A reservation stays, and a guest that is being relaunched keeps what it had. */
int launch_release(Manager *manager, const Uuid *uuid, Error *error);
/* Adds the UUID of each launch that has a file of address ranges, which may have outlived a ledger. */
int launch_list_published(StringList *uuids, Error *error);

/* The stamp that an SNP passthrough guest's files had as it was launched, or an empty one. */
HexText launch_published_stamp(const Uuid *uuid);

/* Whether the guest's registers are encrypted, so that it cannot be reset without a new launch. */
bool launch_ends_at_reset(const Manager *manager, const Guest *guest);
/* QEMU reset a guest before it was told to exit instead. If that took a new launch, it is counted. */
void launch_note_reset(Manager *manager, const Uuid *uuid);
