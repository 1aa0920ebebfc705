/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/open.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>

#include "daemon/ledger/database.h"
#include "daemon/ledger/ledger-private.h"
#include "daemon/ledger/schema.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

/*
 * A backup is a copy of the ledger from before a schema change, so an earlier release can open it. It has
 * no claims and is not marked "complete", so nsevd rebuilds them from libvirt whenever it is restored.
 */
static char *backup_path(const char *path, uint64_t version) {
    return text_format("%s.schema-%" PRIu64, path, version);
}

static int sync_path(const char *path) {
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

/* Removes a backup's claims. They will be out of date when it is restored, so libvirt must supply them. */
static int forget_claims(const char *draft, Error *error) {
    _cleanup_(database_close) Database database = {0};

    int r = database_open(&database, draft, error);
    return r != 0 ? r
                  : database_script(&database,
                                    "PRAGMA journal_mode = MEMORY; PRAGMA foreign_keys = ON;"
                                    "DELETE FROM claim; DELETE FROM host WHERE key = 'complete';",
                                    error);
}

/* The copy is on disk when this returns. It replaces any earlier one of that version. */
static int backup_make(Database *database, const char *path, uint64_t version, Error *error) {
    _cleanup_free_ char *backup = backup_path(path, version), *draft = text_format("%s.unfinished", path);

    if (!backup || !draft)
        return -ENOMEM;
    unlink(draft);

    int r = database_run(database, error, "VACUUM INTO ?", "s", draft);
    if (r == 0)
        r = forget_claims(draft, error);
    if (r == 0)
        r = sync_path(draft);
    if (r == 0 && rename(draft, backup) < 0)
        r = -errno;
    if (r != 0) {
        unlink(draft);
        return fault(error, r, "cannot back the ledger up, so its schema stays as it is");
    }
    r = sync_path(dirname(draft));
    return r < 0 ? fault(error, r, "cannot sync the ledger's backup") : 0;
}

void ledger_free(Ledger *ledger) {
    if (ledger) {
        database_close(&ledger->database);
        free(ledger);
    }
}

bool ledger_is_damaged(const Ledger *ledger) {
    return ledger->database.damaged;
}

static int store_host(Ledger *ledger, const LedgerHost *host, Error *error) {
    int r = ledger_begin(ledger, error);
    if (r == 0)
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
    uint64_t version = 0;

    if (!ledger || !log)
        return -ENOMEM;
    ledger->events_kept = MAX_OF(host->events_kept, 16);

    int r = database_open(&ledger->database, path, error);
    if (r != 0)
        return r;

    /* Closing must not merge an existing WAL into a file that we may refuse, but should remove our own. */
    sqlite3_db_config(ledger->database.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !file_is_absent(log), NULL);
    r = schema_prepare(&ledger->database, path, host->rehearse, &version, error);
    if (r == 0 && version > 0 && version < schema_version())
        r = backup_make(&ledger->database, path, version, error);
    if (r == 0 && version < schema_version())
        r = schema_migrate(&ledger->database, version, host->rehearse, error);
    /* Read every guest, because SQLite's integrity check does not notice corrupted values. */
    if (r == 0)
        r = ledger_list_guests(ledger, NULL, ALL_GUESTS, ignore_guest, NULL, error);
    if (r != 0)
        return r;
    sqlite3_db_config(ledger->database.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false, NULL);

    r = store_host(ledger, host, error);
    if (r == 0)
        *ret = TAKE_PTR(ledger);
    return r;
}

int ledger_set_aside(const char *path, const char *why, char **ret_new_path, Error *error) {
    /* Move the write-ahead log first. After a crash here, it would be replayed into a new ledger. */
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
