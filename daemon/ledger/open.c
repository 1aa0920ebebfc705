/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Opening the ledger, and what it stores about the host. */

#include <inttypes.h>
#include <stdio.h>

#include "daemon/ledger/backup.h"
#include "daemon/ledger/ledger-private.h"
#include "daemon/ledger/schema.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

void ledger_free(Ledger *ledger) {
    if (ledger) {
        database_close(&ledger->database);
        free(ledger);
    }
}

bool ledger_is_damaged(const Ledger *ledger) {
    return ledger->database.damaged;
}

int ledger_begin(Ledger *ledger, Error *error) {
    return database_begin(&ledger->database, error);
}

int ledger_end(Ledger *ledger, int r, Error *error) {
    return database_end(&ledger->database, r, error);
}

int ledger_set_totals(Ledger *ledger, const Amounts *totals, Error *error) {
    int r = ledger_begin(ledger, error);
    if (r != 0)
        return r;

    for (Pool pool = 0; r == 0 && pool < _POOL_MAX; pool++)
        r = database_run(&ledger->database, error,
                         "INSERT INTO pool (name, total) VALUES (?1, ?2)"
                         " ON CONFLICT DO UPDATE SET total = ?2 WHERE total IS NOT ?2",
                         "si", pool_names[pool], totals->of[pool]);
    return ledger_end(ledger, r, error);
}

int ledger_set_note(Ledger *ledger, const char *key, const char *value, Error *error) {
    if (!value)
        return database_run(&ledger->database, error, "DELETE FROM host WHERE key = ?", "s", key);
    return database_run(
        &ledger->database, error,
        "INSERT INTO host VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE value <> ?2", "ss", key,
        value);
}

int ledger_get_note(Ledger *ledger, const char *key, char **ret, Error *error) {
    return query_string(
        database_query(&ledger->database, error, "SELECT value FROM host WHERE key = ?", "s", key), ret);
}

static int store_host(Ledger *ledger, const LedgerHost *host, Error *error) {
    int r = ledger_begin(ledger, error);
    if (r != 0)
        return r;

    r = database_run(&ledger->database, error,
                     "INSERT INTO event (time_usec, kind, uuid, name, tenant, detail, error)"
                     " SELECT ?2, 'released', uuid, name, tenant, 'the host has rebooted', '' FROM claim"
                     " WHERE ?1 <> (SELECT value FROM host WHERE key = 'boot_id')",
                     "si", host->boot_id, clock_usec(CLOCK_REALTIME));
    if (r == 0 && database_changed(&ledger->database))
        r = database_run(&ledger->database, error, "DELETE FROM claim", "");
    if (r == 0)
        r = ledger_set_note(ledger, "boot_id", host->boot_id, error);
    if (r == 0)
        r = ledger_set_totals(ledger, &host->totals, error);
    return ledger_end(ledger, r, error);
}

static int ignore_guest(_unused_ const Guest *guest, _unused_ void *userdata, _unused_ Error *error) {
    return 0;
}

int ledger_open(const char *path, const LedgerHost *host, Ledger **ret, Error *error) {
    _cleanup_(ledger_freep) Ledger *ledger = calloc(1, sizeof(Ledger));
    _cleanup_free_ char *log = text_format("%s-wal", path);

    if (!ledger || !log)
        return -ENOMEM;
    ledger->events_kept = MAX_OF(host->events_kept, 16);

    int r = database_open(&ledger->database, path, error);
    if (r != 0)
        return r;

    /* Closing would fold a log into a file that we refuse or set aside. It also removes one that we made. */
    sqlite3_db_config(ledger->database.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !file_is_absent(log), NULL);
    r = schema_prepare(&ledger->database, path, host->rehearse, error);
    /* SQLite's own check passes a word that has turned to nonsense. */
    if (r == 0)
        r = ledger_list_guests(ledger, ignore_guest, NULL, error);
    if (r != 0)
        return r;
    sqlite3_db_config(ledger->database.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false, NULL);

    r = store_host(ledger, host, error);
    if (r == 0)
        *ret = TAKE_PTR(ledger);
    return r;
}

int ledger_set_aside(const char *path, const char *why, char **ret_new_path, Error *error) {
    /* The log goes first, or a crash here would leave it to be replayed into a new ledger. */
    static const char *const suffixes[] = {"-wal", "-shm", ""};
    _cleanup_free_ char *aside = text_format("%s.%s-%" PRIu64, path, why, clock_usec(CLOCK_REALTIME));

    for (size_t i = 0; i < ELEMENTSOF(suffixes); i++) {
        _cleanup_free_ char *from = text_format("%s%s", path, suffixes[i]);
        _cleanup_free_ char *to = aside ? text_format("%s%s", aside, suffixes[i]) : NULL;

        if (!from || !to)
            return -ENOMEM;
        if (rename(from, to) < 0 && errno != ENOENT)
            return fault(error, -errno, "cannot set %s aside", from);
    }
    *ret_new_path = TAKE_PTR(aside);
    return 0;
}

static char *find_backup(const char *path) {
    for (uint64_t version = schema_version(); version > 0; version--) {
        _cleanup_free_ char *backup = backup_path(path, version);

        if (backup && !file_is_absent(backup))
            return TAKE_PTR(backup);
    }
    return NULL;
}

static bool is_newer(const char *path, bool rehearse) {
    _cleanup_(database_close) Database database = {0};
    _cleanup_(error_done) Error ignored = {0};

    if (database_open(&database, path, &ignored) != 0)
        return false;
    sqlite3_db_config(database.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true, NULL);
    return schema_is_newer(&database, rehearse);
}

int ledger_roll_back(const char *path, bool rehearse, char **ret_new_path, Error *error) {
    _cleanup_free_ char *backup = find_backup(path);

    if (!backup || !is_newer(path, rehearse))
        return 0;

    int r = ledger_set_aside(path, "newer", ret_new_path, error);
    if (r == 0 && rename(backup, path) < 0)
        return fault(error, -errno, "cannot bring %s back", backup);
    return r;
}
