/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * usage: hypercalls make COUNT | system-calls COUNT | spin CYCLES
 * Makes hypercalls or system calls, and prints how many cycles of the TSC they took. Or spins for that long,
 * to show what exits the time alone brings.
 */

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A process cannot call Xen, but its kernel does at each read of this. */
#define XEN_VERSION "/sys/hypervisor/version/major"

/* KVM refuses them to a process. */
static void call_kvm(unsigned long long count) {
    for (; count > 0; count--) {
        long result = 0;

        __asm__ volatile("vmmcall" : "+a"(result));
        if ((int)result != -EPERM)
            errx(1, "the hypervisor answered %ld", result);
    }
}

static void call_hypervisor(unsigned long long count) {
    int xen = open(XEN_VERSION, O_RDONLY | O_CLOEXEC);

    if (xen < 0)
        call_kvm(count);
    for (char digit; xen >= 0 && count > 0; count--)
        if (pread(xen, &digit, 1, 0) != 1)
            err(1, "cannot read " XEN_VERSION);
}

int main(int argc, char **argv) {
    const char *verb = argc == 3 ? argv[1] : "";
    unsigned long long amount = argc == 3 ? strtoull(argv[2], NULL, 10) : 0;
    unsigned long long start = __builtin_ia32_rdtsc();

    if (strcmp(verb, "make") == 0)
        call_hypervisor(amount);
    else if (strcmp(verb, "system-calls") == 0)
        for (; amount > 0; amount--)
            getppid();
    else if (strcmp(verb, "spin") == 0)
        while (__builtin_ia32_rdtsc() - start < amount)
            continue;
    else
        errx(2, "usage: hypercalls make COUNT | system-calls COUNT | spin CYCLES");
    printf("%llu\n", __builtin_ia32_rdtsc() - start);
    return 0;
}
