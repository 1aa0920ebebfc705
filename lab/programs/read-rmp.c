/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * usage: read-rmp owners | vmsas ASID | find ASID GPA
 * Reads the real RMP, in L0. "owners" prints how many pages the host, the firmware and each ASID have. The
 * others print the host's and the guest's address of each page that matches.
 */

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MSR_RMP_BASE 0xc0010132
#define MSR_RMP_END 0xc0010133
#define BOOKKEEPING_BYTES 0x4000
#define PAGE_SHIFT 12
#define LARGE_PAGES 512
#define ASIDS 1024

/* As Linux has it for Milan. */
typedef struct Entry {
    uint64_t assigned : 1, large : 1, immutable : 1, : 9, frame : 39, asid : 10, vmsa : 1, validated : 1, : 1;
    uint64_t rest;
} Entry;

static const Entry *table;
static size_t n_pages;

static uint64_t read_msr(off_t number) {
    int fd = open("/dev/cpu/0/msr", O_RDONLY | O_CLOEXEC);
    uint64_t value;

    if (fd < 0 || pread(fd, &value, sizeof(value), number) != sizeof(value))
        err(1, "cannot find the RMP");
    close(fd);
    return value;
}

static void map_table(void) {
    uint64_t base = read_msr(MSR_RMP_BASE) + BOOKKEEPING_BYTES;
    uint64_t end = read_msr(MSR_RMP_END) + 1;
    int fd = open("/dev/mem", O_RDONLY | O_CLOEXEC);

    table = fd < 0 ? MAP_FAILED : mmap(NULL, end - base, PROT_READ, MAP_SHARED, fd, (off_t)base);
    if (table == MAP_FAILED)
        err(1, "cannot map the RMP");
    n_pages = (end - base) / sizeof(*table);
}

/* The first entry of a large page speaks for all of it. */
static Entry look_up(size_t page) {
    Entry first = table[page - page % LARGE_PAGES];

    if (!first.assigned || !first.large)
        return table[page];
    first.frame += page % LARGE_PAGES;
    return first;
}

static void print_owners(void) {
    static size_t owned[ASIDS];
    size_t unassigned = 0;

    for (size_t page = 0; page < n_pages; page++) {
        Entry entry = look_up(page);

        ++*(entry.assigned ? &owned[entry.asid] : &unassigned);
    }
    printf("host %zu\nfirmware %zu\n", unassigned, owned[0]);
    for (size_t asid = 1; asid < ASIDS; asid++)
        if (owned[asid] > 0)
            printf("%zu %zu\n", asid, owned[asid]);
}

static void print_pages(uint64_t asid, bool vmsas, uint64_t gpa) {
    for (size_t page = 0; page < n_pages; page++) {
        Entry entry = look_up(page);

        if (entry.assigned && entry.asid == asid && (vmsas ? entry.vmsa : entry.frame == gpa >> PAGE_SHIFT))
            printf("0x%zx 0x%" PRIx64 "\n", page << PAGE_SHIFT, (uint64_t)entry.frame << PAGE_SHIFT);
    }
}

int main(int argc, char **argv) {
    bool owners = argc == 2 && strcmp(argv[1], "owners") == 0;
    bool vmsas = argc == 3 && strcmp(argv[1], "vmsas") == 0;

    if (!owners && !vmsas && (argc != 4 || strcmp(argv[1], "find") != 0))
        errx(2, "usage: read-rmp owners | vmsas ASID | find ASID GPA");

    map_table();
    if (owners)
        print_owners();
    else
        print_pages(strtoull(argv[2], NULL, 0), vmsas, vmsas ? 0 : strtoull(argv[3], NULL, 0));
    return 0;
}
