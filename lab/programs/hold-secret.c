/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * usage: hold-secret
 * Makes up a secret, and spins in the background with it in general and vector registers. Prints the inverted
 * secret and the process's id once it is there.
 *
 * The secret is one word over and over, so that find-secrets sees it wherever a hypervisor saves a row of
 * registers.
 */

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "secret.h"

#define POLL_USEC 10000

/* Only registers ever hold the secret itself, until the kernel saves them. */
static void hold(uint64_t inverted, uintptr_t flag) {
    __asm__ volatile("not %0\n"
                     "movq %0, %%xmm0\n"
                     "punpcklqdq %%xmm0, %%xmm0\n"
                     ".irp n, 8, 9, 10, 11, 12, 13, 14, 15\n"
                     "mov %0, %%r\\n\n"
                     "movdqa %%xmm0, %%xmm\\n\n"
                     ".endr\n"
                     "movb $1, (%1)\n"
                     "1: jmp 1b"
                     : "+a"(inverted)
                     : "d"(flag)
                     : "memory");
    __builtin_unreachable();
}

int main(void) {
    volatile char *holding = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t inverted;

    if (holding == MAP_FAILED || getrandom(&inverted, sizeof(inverted), GRND_INSECURE) < 0)
        err(1, "cannot make up a secret");

    pid_t holder = fork();
    if (holder < 0)
        err(1, "cannot go into the background");
    if (holder == 0) {
        closefrom(0);
        hold(inverted, (uintptr_t)holding);
    }

    while (!*holding)
        usleep(POLL_USEC);
    for (size_t i = 0; i < SECRET_WORDS; i++)
        printf("%016" PRIx64, inverted);
    printf(" %d\n", holder);
    return 0;
}
