/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * usage: hypercalls make COUNT | spin CYCLES
 * Makes hypercalls, which KVM refuses to a process, and prints how many cycles of the TSC they took. Or spins
 * for that long, to show what exits the time alone brings.
 */

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    if (argc != 3 || (strcmp(argv[1], "make") != 0 && strcmp(argv[1], "spin") != 0))
        errx(2, "usage: hypercalls make COUNT | spin CYCLES");

    unsigned long long amount = strtoull(argv[2], NULL, 10);
    unsigned long long start = __builtin_ia32_rdtsc();

    if (strcmp(argv[1], "spin") == 0) {
        while (__builtin_ia32_rdtsc() - start < amount)
            continue;
    } else {
        for (unsigned long long i = 0; i < amount; i++) {
            long result = 0;

            __asm__ volatile("vmmcall" : "+a"(result));
            if ((int)result != -EPERM)
                errx(1, "the hypervisor answered %ld", result);
        }
    }
    printf("%llu\n", __builtin_ia32_rdtsc() - start);
    return 0;
}
