/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * usage: keep-secret FILE
 * Makes up a secret, and keeps it in FILE, a page that stays where it is for as long as this runs.
 * Prints the inverted secret and the page's physical address, and goes into the background.
 */

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "secret.h"

#define PAGEMAP_FRAME_MASK ((UINT64_C(1) << 55) - 1)

static uint64_t physical_address(const void *page) {
    int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    off_t offset = (off_t)((uintptr_t)page / PAGE_BYTES * sizeof(uint64_t));
    uint64_t entry;

    if (fd < 0 || pread(fd, &entry, sizeof(entry), offset) != sizeof(entry))
        err(1, "cannot read /proc/self/pagemap");
    close(fd);
    return (entry & PAGEMAP_FRAME_MASK) * PAGE_BYTES;
}

int main(int argc, char **argv) {
    if (argc != 2)
        errx(2, "usage: keep-secret FILE");

    int fd = open(argv[1], O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, PAGE_BYTES) < 0)
        err(1, "cannot make %s", argv[1]);

    uint64_t *secret = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (secret == MAP_FAILED || getrandom(secret, SECRET_WORDS * sizeof(*secret), GRND_INSECURE) < 0)
        err(1, "cannot fill %s", argv[1]);

    for (size_t i = 0; i < SECRET_WORDS; i++)
        printf("%016" PRIx64, ~secret[i]);
    printf(" 0x%" PRIx64 "\n", physical_address(secret));

    if (fflush(stdout) != 0 || daemon(0, 0) < 0 || mlock(secret, PAGE_BYTES) < 0)
        err(1, "cannot stay in the background");
    pause();
    return 0;
}
