// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * In an SEV-ES guest, reads an MSR that the host refuses while a timer ticks. It fails to load with EDEADLK
 * if a tick comes inside the #VC handler, which counts as an NMI.
 */

#include <linux/hrtimer.h>
#include <linux/module.h>

#include <asm/msr.h>

#define NO_SUCH_MSR 0x12345678
#define TICKS 100

static struct hrtimer timer;
static unsigned ticks, ticks_in_nmi;

static enum hrtimer_restart tick(struct hrtimer *unused) {
    ticks_in_nmi += !!in_nmi();
    WRITE_ONCE(ticks, ticks + 1);
    hrtimer_forward_now(&timer, NSEC_PER_MSEC);
    return HRTIMER_RESTART;
}

static int __init refused_msr_init(void) {
    bool refused = true;
    u64 value;

    hrtimer_init(&timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
    timer.function = tick;

    preempt_disable();
    hrtimer_start(&timer, NSEC_PER_MSEC, HRTIMER_MODE_REL_PINNED_HARD);
    while (READ_ONCE(ticks) < TICKS)
        refused &= rdmsrl_safe(NO_SUCH_MSR, &value) != 0;
    preempt_enable();
    hrtimer_cancel(&timer);

    return !refused ? -EINVAL : ticks_in_nmi ? -EDEADLK : 0;
}

module_init(refused_msr_init);
MODULE_DESCRIPTION("Reads an MSR that the host refuses");
MODULE_LICENSE("GPL");
