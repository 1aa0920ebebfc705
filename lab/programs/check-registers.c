/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * usage: check-registers FILE
 * Fills general and vector registers with random values, and checks them over and over. FILE's first 64-bit
 * word counts the rounds. Ends only if a register changes, and says which kind.
 *
 * SIGUSR1 flips a bit in a general register and SIGUSR2 one in a vector register, to show that the check can
 * fail.
 */

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#define GENERAL "rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15"
/* The last one is for comparing. */
#define VECTOR "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14"

/* `at` is the offset of the register's value in a Page. */
#define FOR_EACH(list, first, size, code) \
    ".set at, " #first "\n.irp r, " list "\n" code "\n.set at, at + " #size "\n.endr\n"
#define EACH_GENERAL(code) FOR_EACH(GENERAL, 8, 8, code)
#define EACH_VECTOR(code) FOR_EACH(VECTOR, 128, 32, code)

typedef struct Page {
    uint64_t rounds;
    uint64_t values[15 + 15 * 4];
} Page;

static void spoil(int number, siginfo_t *info, void *context) {
    mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;

    (void)info;
    if (number == SIGUSR1)
        saved->gregs[REG_R12] ^= 1;
    else
        saved->fpregs->_xmm[7].element[0] ^= 1;
}

/* Returns the kind of register that has changed. */
static const char *check(Page *page) {
    /* clang-format off */
    __asm__ goto(EACH_GENERAL("mov at(%0), %%\\r")
                 EACH_VECTOR("vmovdqu at(%0), %%ymm\\r")
                 "1:\n"
                 EACH_GENERAL("cmp at(%0), %%\\r; jne %l[general]")
                 EACH_VECTOR("vxorps at(%0), %%ymm\\r, %%ymm15; vptest %%ymm15, %%ymm15; jnz %l[vector]")
                 "incq (%0)\n"
                 "jmp 1b"
                 :
                 : "a"(page)
                 : "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "memory"
                 : general, vector);
    /* clang-format on */
general:
    return "general";
vector:
    return "vector";
}

int main(int argc, char **argv) {
    struct sigaction action = {.sa_sigaction = spoil, .sa_flags = SA_SIGINFO};

    if (argc != 2)
        errx(2, "usage: check-registers FILE");

    int fd = open(argv[1], O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, sizeof(Page)) < 0)
        err(1, "cannot make %s", argv[1]);

    Page *page = mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED || getrandom(page->values, sizeof(page->values), GRND_INSECURE) < 0)
        err(1, "cannot fill %s", argv[1]);

    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    errx(1, "a %s register has changed", check(page));
}
