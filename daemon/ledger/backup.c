/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/backup.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>

#include "lib/base/text.h"

char *backup_path(const char *path, uint64_t version) {
    return text_format("%s.schema-%" PRIu64, path, version);
}

static int sync_path(const char *path) {
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

/* By the time that it is used, guests have come and gone, and only libvirt can tell who holds what. */
static int forget_claims(const char *draft, Error *error) {
    _cleanup_(database_close) Database database = {0};

    int r = database_open(&database, draft, error);
    return r != 0 ? r
                  : database_script(&database,
                                    "PRAGMA journal_mode = MEMORY; PRAGMA foreign_keys = ON;"
                                    "DELETE FROM claim; DELETE FROM host WHERE key = 'complete';",
                                    error);
}

int backup_make(Database *database, const char *path, uint64_t version, Error *error) {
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
