/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/guest.h"

/* Who holds what. Every change is one transaction, and is on disk when its function returns. */
typedef struct Ledger Ledger;

typedef struct LedgerHost {
    bool rehearse;
    const char *boot_id; /* no guest outlives a boot, so claims from another are dropped */
    Amounts totals;
    uint64_t events_kept;
} LedgerHost;

/* Fails with -EUCLEAN if the file is damaged. It can then be set aside, to make way for a new one. */
int ledger_open(const char *path, const LedgerHost *host, Ledger **ret, Error *error);
int ledger_set_aside(const char *path, const char *why, char **ret_new_path, Error *error);
/*
 * If the file is a later release's, sets it aside for the backup from before the upgrade, and tells where it
 * went. Otherwise this changes nothing.
 */
int ledger_roll_back(const char *path, bool rehearse, char **ret_new_path, Error *error);
bool ledger_is_damaged(const Ledger *ledger);
void ledger_free(Ledger *ledger);
DEFINE_CLEANUP(Ledger *, ledger_free)

/* Makes the changes in between one transaction, which reaches the disk at the end, if `r` is 0. */
int ledger_begin(Ledger *ledger, Error *error);
int ledger_end(Ledger *ledger, int r, Error *error);

int ledger_set_totals(Ledger *ledger, const Amounts *totals, Error *error);
/* Notes about the host. NULL is a note that is not there. */
int ledger_set_note(Ledger *ledger, const char *key, const char *value, Error *error);
int ledger_get_note(Ledger *ledger, const char *key, char **ret, Error *error);

typedef enum ClaimMode {
    CLAIM_IF_FREE,
    CLAIM_REGARDLESS, /* the guest runs anyway, so a pool may be overdrawn; ranges still never overlap */
} ClaimMode;

/* Takes everything or nothing, in place of any claim that the guest had. With no `request`, that claim's
 * stays. */
int ledger_claim(Ledger *ledger, const Guest *guest, const char *request, const Amounts *cost,
                 const RangeSet *ranges, ClaimMode mode, Error *error);
/* Stores the guest's state, confirmation, expiry and problem. */
int ledger_update_claim(Ledger *ledger, const Guest *guest, Error *error);
/* Counts another launch under the same claim, which QEMU has yet to confirm. */
int ledger_relaunch(Ledger *ledger, const Uuid *uuid, Error *error);
int ledger_release(Ledger *ledger, const Uuid *uuid, const char *why, Error *error);
/* Frees reservations that have run out, and tells when the next does, or 0. */
int ledger_expire(Ledger *ledger, uint64_t now_usec, uint64_t *ret_next_usec, Error *error);
/* Leaves `ret` alone if the claim has no request. */
int ledger_read_request(Ledger *ledger, const Uuid *uuid, char **ret, Error *error);
int ledger_count_guests(Ledger *ledger, const char *tenant, uint64_t *ret, Error *error);
int ledger_count_reservations(Ledger *ledger, uint64_t *ret, Error *error);

int ledger_define(Ledger *ledger, const Guest *guest, Error *error);
int ledger_undefine(Ledger *ledger, const Uuid *uuid, Error *error);
/* Leaves `ret` alone if the guest has no definition, or one that can start. */
int ledger_read_definition_problem(Ledger *ledger, const Uuid *uuid, char **ret, Error *error);

/* These two return REFUSAL_NOT_FOUND without adding a reason. */
int ledger_find_claim(Ledger *ledger, const Uuid *uuid, Guest *ret, Error *error);
/* One of nsev's own guests, by UUID or name: its claim if it has one, or else its definition. */
int ledger_find_guest(Ledger *ledger, const char *uuid_or_name, Guest *ret, Error *error);

typedef int (*GuestVisitor)(const Guest *guest, void *userdata, Error *error);
/* Visits nsev's own guests, in order of name. */
int ledger_list_guests(Ledger *ledger, GuestVisitor visit, void *userdata, Error *error);
/* Every UUID that libvirt may know something about: all but those that are only reserved. */
int ledger_list_uuids(Ledger *ledger, StringList *ret, Error *error);

/* What all guests but `uuid` hold. */
int ledger_read_usage(Ledger *ledger, const Uuid *uuid, const char *tenant, Usage *ret, Error *error);
/* What guests that are not nsev's hold. */
int ledger_read_unmanaged(Ledger *ledger, Amounts *ret, Error *error);
int ledger_read_ranges(Ledger *ledger, const Uuid *uuid, RangeSet *ret, Error *error);

typedef int (*RangeVisitor)(Range range, const char *guest_name, void *userdata);
int ledger_list_ranges(Ledger *ledger, RangeVisitor visit, void *userdata, Error *error);
