/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * usage: read-domain DOMAIN-ID FIRST-FRAME COUNT
 * In Xen's dom0, writes out those of the machine's frames that are a guest's. Xen maps no others.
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

static void write_batch(int fd, uint16_t domain, uint64_t first, unsigned count) {
    char *pages = mmap(NULL, (size_t)count * PAGE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
    uint64_t frames[BATCH];
    int errors[BATCH];

    for (size_t i = 0; i < count; i++)
        frames[i] = first + i;

    MapRequest request = {count, domain, pages, frames, errors};
    if (pages == MAP_FAILED || ioctl(fd, IOCTL_PRIVCMD_MMAPBATCH_V2, &request) < 0)
        err(1, "cannot map the guest's frames");
    for (size_t i = 0; i < count; i++)
        if (errors[i] == 0 && fwrite(pages + i * PAGE_BYTES, PAGE_BYTES, 1, stdout) != 1)
            err(1, "cannot write");
    munmap(pages, (size_t)count * PAGE_BYTES);
}

int main(int argc, char **argv) {
    if (argc != 4)
        errx(2, "usage: read-domain DOMAIN-ID FIRST-FRAME COUNT");

    int fd = open("/dev/xen/privcmd", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        err(1, "cannot open /dev/xen/privcmd");

    uint64_t first = strtoull(argv[2], NULL, 0), end = first + strtoull(argv[3], NULL, 0);
    for (uint64_t frame = first; frame < end; frame += BATCH)
        write_batch(fd, (uint16_t)strtoul(argv[1], NULL, 10), frame,
                    end - frame < BATCH ? end - frame : BATCH);
    return 0;
}
