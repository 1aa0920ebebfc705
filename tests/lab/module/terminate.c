// SPDX-License-Identifier: GPL-2.0-or-later
/* In an SEV-ES or SNP guest, asks the hypervisor to end it, as Linux does when it cannot go on safely. */

#include <linux/module.h>

#include <asm/sev.h>

static int __init terminate(void) {
    local_irq_disable();
    native_wrmsrl(MSR_AMD64_SEV_ES_GHCB,
                  GHCB_MSR_TERM_REQ | GHCB_SEV_TERM_REASON(SEV_TERM_SET_LINUX, GHCB_TERM_PVALIDATE));
    VMGEXIT();
    local_irq_enable();
    return -EIO;
}

module_init(terminate);
MODULE_DESCRIPTION("A request to terminate");
MODULE_LICENSE("GPL");
