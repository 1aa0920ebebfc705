/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What cannot work in a guest of an encrypted Xen, or would show the guest to L0. */

#include "lib/backend/xen/members.h"
#include "lib/domain/boot-file.h"
#include "lib/domain/metadata.h"

#define reject(findings, ...) findings_report((findings), true, CHOICES_ALL, __VA_ARGS__)

#define NO_HOST_DEVICES "is one of L0's devices, which can reach no guest's memory; remove it"

static const KernelMark mark = {13, "an encrypted Xen", "crash",
                                "both CONFIG_XEN_PV and CONFIG_AMD_MEM_ENCRYPT"};

static void check_platform(const Domain *domain, const Target *target, Findings *findings) {
    xmlNode *type = xml_find(domain->root, "os/type");
    const char *hypervisor = xml_attribute(domain->root, "type"), *arch = xml_attribute(type, "arch");
    const char *machine = xml_attribute(type, "machine");

    if (!streq_ptr(hypervisor, "xen"))
        reject(findings, domain->root, "<domain type='%.40s'> cannot run on this host; write type='xen'",
               hypervisor ? hypervisor : "");
    if (!words_contain(WORDS("xen", "linux"), xml_text(type)))
        reject(
            findings, type ? type : domain->root,
            "an encrypted Xen has no SVM, and so runs no HVM or PVH guest; write <os><type>xen</type></os> "
            "for a paravirtualized one");
    else if (machine && !streq(machine, "xenpv"))
        reject(findings, type, "<type machine='%.40s'> is not a paravirtualized machine; use machine='xenpv'",
               machine);
    if (arch && !streq(arch, "x86_64"))
        reject(findings, type, "<type arch='%.40s'> cannot use SEV, which needs arch='x86_64'", arch);

    if (target_encrypts(target) && domain_rendered_for(domain, target->host.backend->rehearsal))
        reject(findings, rendered_find(domain->guest_element),
               "<nsev:rendered> shows that this XML was made for a rehearsal, without encryption; give the "
               "original XML instead");
}

/* With a boot loader, the kernel would come from the guest's disk, where nsev can neither check nor hash it.
 */
static void check_boot(const Domain *domain, Findings *findings) {
    xmlNode *loader = xml_find(domain->root, "bootloader"), *os = xml_find(domain->root, "os");

    if (loader)
        reject(findings, loader,
               "<bootloader> picks a kernel that nsev cannot check; remove it, and give a <kernel>");
    else if (!domain_boots_kernel(domain))
        reject(findings, os ? os : domain->root,
               "a guest of an encrypted Xen boots a kernel directly; give it a <kernel>");
    if (xml_find(os, "loader"))
        reject(findings, xml_find(os, "loader"), "a paravirtualized guest has no firmware; remove <loader>");
}

static bool is_host_device(const xmlNode *device) {
    return xml_is(device, "hostdev") ||
           (xml_is(device, "interface") && xml_attribute_is(device, "type", "hostdev"));
}

int xen_check(const Domain *domain, const Target *target, Compatibility *ret) {
    xmlNode *on_crash = xml_find(domain->root, "on_crash");
    Findings *findings = &ret->findings;

    check_platform(domain, target, findings);
    check_boot(domain, findings);
    kernel_check_mark(domain, target, &mark, ret, &(KernelHeader){0});

    if (xml_text(on_crash) && startswith(xml_text(on_crash), "coredump"))
        reject(
            findings, on_crash,
            "<on_crash> would write the guest's memory to L0's disk as plain text; use destroy or restart");
    FOREACH_DEVICE (device, domain->root)
        if (is_host_device(device))
            reject(findings, device, "<%s> " NO_HOST_DEVICES, xml_name(device));
    return findings->failed || ret->at_launch.failed ? -ENOMEM : 0;
}

int xen_check_live_devices(const Domain *domain, _unused_ const Target *target, _unused_ Choice choice,
                           StringList *ret_problems) {
    FOREACH_DEVICE (device, domain->root)
        if (is_host_device(device))
            string_list_say(ret_problems, "a hot-plugged <%s> " NO_HOST_DEVICES, xml_name(device));
    return ret_problems->failed ? -ENOMEM : 0;
}
