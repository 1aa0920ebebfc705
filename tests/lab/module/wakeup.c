// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * In an SEV-ES guest, has CPU 1 ask for an AP Reset Hold only after its INIT and SIPI have come, and says on
 * the console whether the hold ended. INIT resets that CPU's APIC, so the guest is of no use afterwards.
 */

#include <linux/delay.h>
#include <linux/io.h>
#include <linux/module.h>
#include <linux/smp.h>

#include <asm/apic.h>
#include <asm/sev-l1.h>
#include <asm/sev.h>
#include <asm/svm.h>

#define AP 1
#define WAIT_MS 50

static struct ghcb *ghcb;

static bool hold_by_ghcb(void) {
    ghcb->protocol_version = GHCB_PROTOCOL_MIN;
    ghcb_set_sw_exit_code(ghcb, SVM_VMGEXIT_AP_HLT_LOOP);
    ghcb_set_sw_exit_info_1(ghcb, 0);
    ghcb_set_sw_exit_info_2(ghcb, 0);
    native_wrmsrl(MSR_AMD64_SEV_ES_GHCB, __pa(ghcb));
    VMGEXIT();
    return READ_ONCE(ghcb->save.sw_exit_info_2) != 0;
}

static bool hold_by_msr(void) {
    native_wrmsrl(MSR_AMD64_SEV_ES_GHCB, GHCB_MSR_AP_RESET_HOLD_REQ);
    VMGEXIT();
    return __rdmsr(MSR_AMD64_SEV_ES_GHCB) >> GHCB_MSR_AP_RESET_HOLD_RESULT_POS != 0;
}

static const struct {
    const char *name;
    bool (*hold)(void);
    bool sipi;
    unsigned age_ms;
} rounds[] = {
    {"ghcb", hold_by_ghcb, true},
    {"msr", hold_by_msr, true},
    {"no-sipi", hold_by_ghcb, false},
    {"old-sipi", hold_by_ghcb, true, 6000},
};

static atomic_t begun, ended;

static void run_ap(void *unused) {
    for (int i = 0; i < ARRAY_SIZE(rounds); i++) {
        while (atomic_read(&begun) <= i)
            cpu_relax();
        while (!rounds[i].hold())
            ;
        atomic_inc(&ended);
    }
}

static void send_to_ap(u32 command) {
    apic->icr_write(command, per_cpu(x86_cpu_to_apicid, AP));
    mdelay(WAIT_MS);
}

static void wake_ap(void) {
    send_to_ap(APIC_INT_ASSERT | APIC_DM_INIT);
    send_to_ap(APIC_DM_STARTUP);
}

static void run_bsp(void) {
    smp_call_function_single(AP, run_ap, NULL, false);
    mdelay(WAIT_MS);

    for (int i = 0; i < ARRAY_SIZE(rounds); i++) {
        if (rounds[i].sipi)
            wake_ap();
        mdelay(rounds[i].age_ms);
        atomic_inc(&begun);
        mdelay(WAIT_MS);
        pr_emerg("hold %s: %s\n", rounds[i].name, atomic_read(&ended) > i ? "ended" : "goes on");
        if (atomic_read(&ended) <= i)
            wake_ap();
    }
}

/* It has to be loaded on CPU 0. */
static int __init wakeup_init(void) {
    ghcb = sev_l1_alloc_shared(PAGE_SIZE, GFP_KERNEL);
    if (!ghcb)
        return -ENOMEM;

    preempt_disable();
    run_bsp();
    preempt_enable();
    return 0;
}

module_init(wakeup_init);
MODULE_DESCRIPTION("A SIPI that overtakes the AP Reset Hold, for nsev's lab");
MODULE_LICENSE("GPL");
