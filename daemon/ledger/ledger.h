/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/guest.h"

/* Who holds what. Every change is one transaction, and is on disk when its function returns. */
typedef struct Ledger Ledger;

/* Makes the changes in between one transaction, which reaches the disk at the end, if `r` is 0. */
int ledger_begin(Ledger *ledger, Error *error);
int ledger_end(Ledger *ledger, int r, Error *error);

int ledger_set_totals(Ledger *ledger, const Amounts *totals, Error *error);
/* Key-value notes about the host. NULL stands for a note that does not exist. */
int ledger_set_note(Ledger *ledger, const char *key, const char *value, Error *error);
int ledger_get_note(Ledger *ledger, const char *key, char **ret, Error *error);

typedef enum ClaimMode {
    CLAIM_IF_FREE,
    CLAIM_REGARDLESS, /* the guest runs anyway, so a pool may be overdrawn; ranges still never overlap */
} ClaimMode;

/* Replaces the guest's claim, wholly or not at all. With no `request`, the earlier one is kept. */
int ledger_claim(Ledger *ledger, const Guest *guest, const char *request, const Amounts *cost,
                 const RangeSet *ranges, ClaimMode mode, Error *error);
/* Stores the guest's state, confirmation, expiry and problem. */
int ledger_update_claim(Ledger *ledger, const Guest *guest, Error *error);
/* Stores only its confirmation and problem. */
int ledger_annotate_claim(Ledger *ledger, const Guest *guest, Error *error);
/* Counts another launch under the same claim, which QEMU has yet to confirm. */
int ledger_relaunch(Ledger *ledger, const Uuid *uuid, Error *error);
int ledger_release(Ledger *ledger, const Uuid *uuid, const char *why, Error *error);
/* Leaves `ret` alone if the claim has no request. */
int ledger_read_request(Ledger *ledger, const Uuid *uuid, char **ret, Error *error);
int ledger_count_guests(Ledger *ledger, const char *tenant, uint64_t *ret, Error *error);
int ledger_count_reservations(Ledger *ledger, uint64_t *ret, Error *error);

int ledger_define(Ledger *ledger, const Guest *guest, Error *error);
int ledger_undefine(Ledger *ledger, const Uuid *uuid, Error *error);
/* Leaves `ret` alone if the guest has no definition, or one that can start. */
int ledger_read_definition_problem(Ledger *ledger, const Uuid *uuid, char **ret, Error *error);

/* These return REFUSAL_NOT_FOUND without adding a reason. */
int ledger_find_claim(Ledger *ledger, const Uuid *uuid, Guest *ret, Error *error);
/* One of nsev's own guests: its claim if it has one, or else its definition. */
int ledger_find_guest(Ledger *ledger, const Uuid *uuid, Guest *ret, Error *error);
int ledger_find_named_guest(Ledger *ledger, const char *name, Guest *ret, Error *error);
int ledger_find_next_to_expire(Ledger *ledger, Guest *ret, Error *error);
int ledger_find_reservation_in(Ledger *ledger, Range range, const Uuid *other_than, Guest *ret, Error *error);
int ledger_find_active_claim(Ledger *ledger, Guest *ret, Error *error);

typedef struct GuestCursor {
    char name[DOMAIN_NAME_SIZE];
    Uuid uuid;
} GuestCursor;

#define ALL_GUESTS ((uint64_t)INT64_MAX)

typedef int (*GuestVisitor)(const Guest *guest, void *userdata, Error *error);
/* Visits nsev's own guests in order of name and UUID, from the first if `after` is NULL. */
int ledger_list_guests(Ledger *ledger, const GuestCursor *after, uint64_t limit, GuestVisitor visit,
                       void *userdata, Error *error);
/* Every UUID that libvirt may know something about: all but those that are only reserved. */
int ledger_list_uuids(Ledger *ledger, StringList *ret, Error *error);
