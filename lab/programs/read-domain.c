/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * usage: read-domain DOMAIN-ID MACHINE-MIB
 * In Xen's dom0, writes out every page of a guest. It tries each frame of the machine, and Xen maps only the
 * guest's.
 */

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "secret.h"

/* Linux's own header for this includes one that it does not install. */
typedef struct MapRequest {
    unsigned count;
    uint16_t domain;
    void *address;
    const uint64_t *frames;
    int *errors;
} MapRequest;

#define IOCTL_PRIVCMD_MMAPBATCH_V2 _IOC(_IOC_NONE, 'P', 4, sizeof(MapRequest))
#define BATCH 256
#define BATCH_BYTES ((size_t)BATCH * PAGE_BYTES)

static void write_batch(int fd, uint16_t domain, uint64_t first) {
    char *pages = mmap(NULL, BATCH_BYTES, PROT_READ, MAP_SHARED, fd, 0);
    uint64_t frames[BATCH];
    int errors[BATCH];

    for (size_t i = 0; i < BATCH; i++)
        frames[i] = first + i;

    MapRequest request = {BATCH, domain, pages, frames, errors};
    if (pages == MAP_FAILED || ioctl(fd, IOCTL_PRIVCMD_MMAPBATCH_V2, &request) < 0)
        err(1, "cannot map the guest's frames");
    for (size_t i = 0; i < BATCH; i++)
        if (errors[i] == 0 && fwrite(pages + i * PAGE_BYTES, PAGE_BYTES, 1, stdout) != 1)
            err(1, "cannot write");
    munmap(pages, BATCH_BYTES);
}

int main(int argc, char **argv) {
    if (argc != 3)
        errx(2, "usage: read-domain DOMAIN-ID MACHINE-MIB");

    int fd = open("/dev/xen/privcmd", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        err(1, "cannot open /dev/xen/privcmd");
    for (uint64_t byte = 0; byte < strtoull(argv[2], NULL, 10) << 20; byte += BATCH_BYTES)
        write_batch(fd, (uint16_t)strtoul(argv[1], NULL, 10), byte / PAGE_BYTES);
    return 0;
}
