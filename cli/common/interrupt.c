/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/interrupt.h"

#include <errno.h>
#include <signal.h>

#include "lib/base/clock.h"

static volatile sig_atomic_t caught;

static void on_signal(_unused_ int number) {
    caught = true;
}

void interrupt_catch(void) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};

    for (size_t i = 0; i < ELEMENTSOF(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
}

bool interrupted(void) {
    return caught;
}

int interruptible_sleep(uint64_t usec) {
    struct timespec span = {(time_t)(usec / USEC_PER_SEC), (long)(usec % USEC_PER_SEC * 1000)};

    if (!caught)
        nanosleep(&span, NULL);
    return caught ? -EINTR : 0;
}
