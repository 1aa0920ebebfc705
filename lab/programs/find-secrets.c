/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * usage: find-secrets INVERTED-SECRET...
 * Searches all of this machine's physical memory, as its kernel sees it, and prints how often each secret is
 * there. A search of a VMM's own mappings would miss guest_memfd.
 */

#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "secret.h"

#define MAX_SECRETS 64
#define WORD_DIGITS 16
#define CHUNK_WORDS (16 * PAGE_WORDS)

typedef struct Search {
    /* Volatile, or the compiler might keep the secret itself at hand. */
    volatile uint64_t inverted[SECRET_WORDS];
    unsigned long found;
} Search;

static Search searches[MAX_SECRETS];
static size_t n_searches;
/* Says from a word's low bits whether any secret starts like it. Most words stop here. */
static bool worth_a_look[1 << 16];

static void add_search(const char *text) {
    Search *search = &searches[n_searches++];

    if (strlen(text) != (size_t)SECRET_WORDS * WORD_DIGITS || text[strspn(text, "0123456789abcdef")])
        errx(2, "'%s' is not what keep-secret prints", text);
    for (size_t i = 0; i < SECRET_WORDS; i++) {
        char digits[WORD_DIGITS + 1] = {0};

        memcpy(digits, text + i * WORD_DIGITS, WORD_DIGITS);
        search->inverted[i] = strtoull(digits, NULL, 16);
    }
    worth_a_look[(uint16_t)~search->inverted[0]] = true;
}

static bool matches(const Search *search, const uint64_t *words) {
    for (size_t i = 0; i < SECRET_WORDS; i++)
        if ((words[i] ^ search->inverted[i]) != UINT64_MAX)
            return false;
    return true;
}

/* keep-secret aligns a secret to its size, and so does any copy of its page. */
static void search_segment(int fd, const Elf64_Phdr *segment) {
    static uint64_t chunk[CHUNK_WORDS];

    for (uint64_t done = 0; done < segment->p_filesz; done += sizeof(chunk)) {
        uint64_t left = segment->p_filesz - done;
        size_t size = left < sizeof(chunk) ? left : sizeof(chunk);

        if (pread(fd, chunk, size, (off_t)(segment->p_offset + done)) != (ssize_t)size)
            err(1, "cannot read /proc/kcore");
        for (size_t word = 0; word < size / sizeof(*chunk); word += SECRET_WORDS)
            for (size_t i = 0; worth_a_look[(uint16_t)chunk[word]] && i < n_searches; i++)
                searches[i].found += matches(&searches[i], chunk + word);
    }
}

int main(int argc, char **argv) {
    uint64_t searched = 0;
    Elf64_Ehdr header;

    if (argc < 2 || argc > MAX_SECRETS + 1)
        errx(2, "usage: find-secrets INVERTED-SECRET... (%d at most)", MAX_SECRETS);
    for (int i = 1; i < argc; i++)
        add_search(argv[i]);

    int fd = open("/proc/kcore", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, &header, sizeof(header)) != sizeof(header))
        err(1, "cannot read /proc/kcore");

    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;

        if (pread(fd, &segment, sizeof(segment), (off_t)(header.e_phoff + i * sizeof(segment))) < 0)
            err(1, "cannot read /proc/kcore");
        /* The others are views of virtual memory. */
        if (segment.p_type == PT_LOAD && segment.p_paddr != UINT64_MAX) {
            search_segment(fd, &segment);
            searched += segment.p_filesz;
        }
    }
    if (searched == 0)
        errx(1, "/proc/kcore shows no physical memory");

    for (size_t i = 0; i < n_searches; i++)
        printf("%lu\n", searches[i].found);
    return 0;
}
