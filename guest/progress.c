/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "guest/progress.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

Progress *progress_new(void) {
    Progress *progress =
        mmap(NULL, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (progress == MAP_FAILED)
        return NULL;
    progress->kernel_log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return progress;
}

void progress_fail(Progress *progress, int r, const Error *error) {
    _cleanup_free_ char *text = error_text(error, r, "\n");

    TEXT_COPY(progress->cause, text ? text : "out of memory");
    progress->state = INIT_FAILED;
    fprintf(stderr, "nsev-init: %s\n", progress->cause);
}

/* The kernel has no other way to say which block it was. Only the number is passed on, as the host hears it
 * too. */
bool progress_find_damage(Progress *progress, bool only_of_root, Error *error) {
    static const char aead[] = "INTEGRITY AEAD ERROR, sector ";
    char line[2048];

    for (ssize_t n; (n = read(progress->kernel_log, line, sizeof(line) - 1)) > 0 || errno == EPIPE;
         errno = 0) {
        line[MAX_OF(n, 0)] = '\0';

        const char *block = strstr(line, " block "), *sector = strstr(line, aead);
        if (block && strstr(line, "device-mapper: verity:") && strstr(block, " is corrupted")) {
            error_add(error, "block %llu of the root disk is not the image's, so the guest has refused it",
                      strtoull(block + strlen(" block "), NULL, 10));
            return true;
        }
        if (only_of_root)
            continue;
        if (sector) {
            error_add(error, "sector %llu of the data disk is not what the guest wrote, so it has refused it",
                      strtoull(sector + strlen(aead), NULL, 10));
            return true;
        }
        if (strstr(line, ";BTRFS ") && (strstr(line, "csum failed") || strstr(line, "verify failed") ||
                                        strstr(line, "bad tree block"))) {
            error_add(error,
                      "the host has put an old block back on the data disk, and the guest has refused it");
            return true;
        }
    }
    return false;
}
