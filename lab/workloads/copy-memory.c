/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * usage: copy-memory MIB ROUNDS
 * Copies one array of that size to another and back, so many times.
 */

#include <err.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    size_t size = argc == 3 ? strtoull(argv[1], NULL, 10) << 20 : 0;

    if (size == 0)
        errx(2, "usage: copy-memory MIB ROUNDS");

    char *first = malloc(2 * size), *second = first + size;
    if (!first)
        err(1, "cannot have two arrays of %s MiB", argv[1]);

    memset(first, 1, size);
    for (unsigned long long rounds = strtoull(argv[2], NULL, 10); rounds > 0; rounds--) {
        /* The barriers keep the compiler from seeing that the copies change nothing. */
        memcpy(second, first, size);
        __asm__ volatile("" : : "r"(first) : "memory");
        memcpy(first, second, size);
        __asm__ volatile("" : : "r"(first) : "memory");
    }
    free(first);
    return 0;
}
