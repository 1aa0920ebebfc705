/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/host/doctor-report.h"

static void check_encryption(Doctor *doctor) {
    const Probe *probe = &doctor->probe;

    if (!probe->readings.xen.reports_encryption)
        doctor_fail(doctor, "stack",
                    "boot the nsev-xen package, install xen-utils-common, and run this as root",
                    "this is a Xen host, but Xen does not say whether it is encrypted");
    else if (probe->facts.l1_variant == VARIANT_NONE)
        doctor_fail(doctor, "stack", "launch it as an SEV, SEV-ES or SEV-SNP guest",
                    "Xen has nsev's patches, but is not encrypted");
    else
        doctor_pass(doctor, "stack", "xen, in an encrypted L1");
}

static void check_console(Doctor *doctor) {
    Support console = doctor->probe.readings.xen.has_console;

    if (console == SUPPORT_NO)
        doctor_pass(doctor, "xen-console", "Xen has no console");
    else if (console == SUPPORT_YES)
        doctor_warn(doctor, "xen-console", "boot Xen with console=none",
                    "Xen's console is L0's, and can show it the registers and stacks of every guest");
    else
        doctor_skip(doctor, "xen-console", "'xl info' did not give Xen's options");
}

static void check_libvirt(Doctor *doctor) {
    const StringList *failure = &doctor->libvirt_error.reasons;

    if (failure->count > 0)
        doctor_warn(
            doctor, "libvirt",
            "install libvirt-daemon-driver-xen, check it with 'virsh -c xen:///system list', and run this "
            "as root",
            "libvirt could not be asked: %s", failure->items[0]);
    else if (!doctor->probe.readings.libvirt.known)
        doctor_skip(doctor, "libvirt", "--sysroot was given without --domcaps");
    else
        doctor_pass(doctor, "libvirt", "libvirt's Xen driver answers");
}

static void check_offer(Doctor *doctor) {
    const HostFacts *host = &doctor->probe.facts;

    if (!host->passthrough.present)
        doctor_fail(doctor, "guests", "fix what the checks above found", "no guest can be encrypted here");
    else if (host->passthrough.memory_mib == AMOUNT_UNKNOWN)
        doctor_fail(doctor, "guests", "install the xen-utils package of Xen's version, and check 'xl info'",
                    "the size of memory is not known");
    else if (host->passthrough.memory_mib == 0)
        doctor_fail(doctor, "guests", "boot Xen with a smaller dom0_mem", "dom0 leaves guests no memory");
    else
        doctor_pass(doctor, "guests", "passthrough is offered with %s, and %s XPTI",
                    variant_names[host->l1_variant], host->passthrough.xpti ? "with" : "without");
}

void doctor_check_xen(Doctor *doctor) {
    check_encryption(doctor);
    if (doctor->probe.facts.passthrough.present)
        check_console(doctor);
    check_libvirt(doctor);
    check_offer(doctor);
}
