/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/ledger.h"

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
 * If a later release wrote the file, renames it, returns the new path, and restores the backup from before
 * the upgrade. Otherwise this changes nothing.
 */
int ledger_roll_back(const char *path, bool rehearse, char **ret_new_path, Error *error);
bool ledger_is_damaged(const Ledger *ledger);
void ledger_free(Ledger *ledger);
DEFINE_CLEANUP(Ledger *, ledger_free)
