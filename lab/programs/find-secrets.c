/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * usage: find-secrets [-] INVERTED-SECRET...
 * Searches all of this machine's physical memory, as its kernel sees it, and prints how often each secret is
 * there. A search of a VMM's own mappings would miss guest_memfd. With -, it searches the pages on its input.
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
#define MAX_SEGMENTS 256
#define LINE_BYTES 600
#define CHUNK_WORDS (16 * PAGE_WORDS)

typedef struct Search {
    /* Volatile, or the compiler might keep the secret itself at hand. */
    volatile uint64_t inverted[SECRET_WORDS];
    unsigned long found;
} Search;

static Search searches[MAX_SECRETS];
static size_t n_searches;
static uint64_t chunk[CHUNK_WORDS];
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
static void search_chunk(size_t size) {
    for (size_t word = 0; word < size / sizeof(*chunk); word += SECRET_WORDS)
        for (size_t i = 0; worth_a_look[(uint16_t)chunk[word]] && i < n_searches; i++)
            searches[i].found += matches(&searches[i], chunk + word);
}

static void search_input(void) {
    for (size_t size; (size = fread(chunk, 1, sizeof(chunk), stdin)) > 0;)
        search_chunk(size);
}

static void search_part(int fd, const Elf64_Phdr *segment, uint64_t start, uint64_t end) {
    for (uint64_t done = start; done < end; done += sizeof(chunk)) {
        uint64_t left = end - done;
        size_t size = left < sizeof(chunk) ? left : sizeof(chunk);

        if (pread(fd, chunk, size, (off_t)(segment->p_offset + done)) != (ssize_t)size)
            err(1, "cannot read /proc/kcore");
        search_chunk(size);
    }
}

/* 0 if there is none. */
static uint64_t kernel_symbol(const char *name) {
    FILE *symbols = fopen("/proc/kallsyms", "re");
    char line[LINE_BYTES];
    uint64_t address = 0;

    while (symbols && !address && fgets(line, sizeof(line), symbols)) {
        line[strcspn(line, "\n")] = '\0';
        if (strcmp(line + WORD_DIGITS + strlen(" T "), name) == 0)
            address = strtoull(line, NULL, 16);
    }
    if (symbols)
        fclose(symbols);
    return address;
}

/*
 * A guest's kernel shares a few pages of its own image, but leaves them private in the direct map. Under SNP
 * a read there is fatal, so those are searched only as part of the image.
 */
static void search_segments(int fd, const Elf64_Phdr *segments, size_t count) {
    uint64_t shared = kernel_symbol("__start_bss_decrypted");
    uint64_t size = kernel_symbol("__start_bss_decrypted_unused") - shared, physical = UINT64_MAX;

    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++)
        if (shared - segment->p_vaddr < segment->p_filesz)
            physical = segment->p_paddr + (shared - segment->p_vaddr);

    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        uint64_t offset = physical - segment->p_paddr;

        if (offset < segment->p_filesz && segment->p_vaddr + offset != shared) {
            search_part(fd, segment, 0, offset);
            search_part(fd, segment, offset + size, segment->p_filesz);
        } else {
            search_part(fd, segment, 0, segment->p_filesz);
        }
    }
}

static void search_kcore(void) {
    static Elf64_Phdr segments[MAX_SEGMENTS];
    size_t n_segments = 0;
    Elf64_Ehdr header;

    int fd = open("/proc/kcore", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, &header, sizeof(header)) != sizeof(header))
        err(1, "cannot read /proc/kcore");

    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;

        if (pread(fd, &segment, sizeof(segment), (off_t)(header.e_phoff + i * sizeof(segment))) < 0)
            err(1, "cannot read /proc/kcore");
        /* The others are views of virtual memory. */
        if (segment.p_type != PT_LOAD || segment.p_paddr == UINT64_MAX)
            continue;
        if (n_segments == MAX_SEGMENTS)
            errx(1, "/proc/kcore has more than %d ranges of memory", MAX_SEGMENTS);
        segments[n_segments++] = segment;
    }
    if (n_segments == 0)
        errx(1, "/proc/kcore shows no physical memory");
    search_segments(fd, segments, n_segments);
}

int main(int argc, char **argv) {
    bool from_input = argc > 1 && strcmp(argv[1], "-") == 0;
    int first = from_input ? 2 : 1;

    if (argc <= first || argc > MAX_SECRETS + first)
        errx(2, "usage: find-secrets [-] INVERTED-SECRET... (%d at most)", MAX_SECRETS);
    for (int i = first; i < argc; i++)
        add_search(argv[i]);

    if (from_input)
        search_input();
    else
        search_kcore();
    for (size_t i = 0; i < n_searches; i++)
        printf("%lu\n", searches[i].found);
    return 0;
}
