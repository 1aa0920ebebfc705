/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/check/compat.h"

#include "lib/backend/qemu/check/check.h"
#include "lib/domain/metadata.h"
#include "lib/domain/qemu-arguments.h"

/* Far more than rendering ever writes. Each costs a search. */
#define QEMU_ARGUMENTS_MAX 256

static bool is_pc_machine(const char *machine) {
    return !machine[strspn(machine, "abcdefghijklmnopqrstuvwxyz0123456789.-_")] &&
           (startswith(machine, "pc-") || words_contain(WORDS("pc", "q35", "ubuntu", "ubuntu-q35"), machine));
}

static void check_platform(Compat *check) {
    xmlNode *type = xml_find(check->root, "os/type");
    const char *hypervisor = xml_attribute(check->root, "type"), *os_type = xml_text(type);
    const char *arch = xml_attribute(type, "arch"), *machine = xml_attribute(type, "machine");

    if (!words_contain(WORDS("kvm", "qemu"), hypervisor))
        reject(check, CHOICES_ALL, check->root,
               "<domain type='%.40s'> is not a QEMU guest; SEV needs type='kvm'",
               hypervisor ? hypervisor : "");
    if (check->domain->xen_element)
        reject(check, CHOICES_ALL, check->domain->xen_element,
               "<nsev:xen> has no effect under KVM; remove it");
    if (!streq_ptr(os_type, "hvm"))
        reject(check, CHOICES_ALL, type ? type : check->root,
               "SEV needs a fully virtualized guest; write <os><type>hvm</type></os>");
    if (arch && !streq(arch, "x86_64"))
        reject(check, CHOICES_ALL, type, "<type arch='%.40s'> cannot use SEV, which needs arch='x86_64'",
               arch);
    else if (machine && !is_pc_machine(machine))
        reject(check, CHOICES_ALL, type, "<type machine='%.40s'> cannot use SEV; use machine='q35' or 'pc'",
               machine);

    if (target_encrypts(check->target) &&
        domain_rendered_for(check->domain, check->target->host.backend->rehearsal))
        reject(check, CHOICES_ALL, rendered_find(check->domain->guest_element),
               "<nsev:rendered> shows that this XML was made for a rehearsal, without encryption; give the "
               "original XML instead");
}

static void check_second(Compat *check, const xmlNode *second) {
    if (second)
        reject(check, CHOICES_ALL, second, "libvirt would ignore this second <%s>; remove one",
               xml_name(second));
}

/* Rendering edits or removes the first of each, which would bring an unchecked second into effect. */
static void check_repeats(Compat *check) {
    static const char *const paths[] = {
        "launchSecurity", "os", "os/loader", "os/firmware", "devices/emulator", "memoryBacking/locked"};

    for (size_t i = 0; i < ELEMENTSOF(paths); i++)
        check_second(check, xml_find_second(check->root, paths[i]));
    check_second(check, check->domain->owner_security.repeated_node);
}

/* An argument listed in <nsev:rendered> may be forged, but that is safe: rendering rewrites them all. */
static void check_qemu_element(Compat *check, xmlNode *node, const char *rendered) {
    const char *value = xml_attribute(node, "value");

    if (qemu_element_is(node, "commandline") && node->parent == check->root)
        return;
    if (!qemu_element_is(node, "arg") || !value || node->parent == check->root)
        reject(check, CHOICES_ALL, node,
               "<qemu:%.40s> could switch encryption off without libvirt knowing; remove it", xml_name(node));
    else if (!text_find_word(rendered, value))
        reject(
            check, CHOICES_ALL, node,
            "<qemu:arg value='%.80s'> is not nsev's, and one extra argument can switch encryption off; remove it",
            value);
}

static void check_qemu(Compat *check) {
    const char *rendered = rendered_arguments(check->domain->guest_element);
    size_t count = 0;

    FOREACH_CHILD (top, check->root) {
        if (!startswith(xml_namespace(top), QEMU_NAMESPACE_FAMILY))
            continue;
        check_qemu_element(check, top, NULL);
        FOREACH_CHILD (child, qemu_element_is(top, "commandline") ? top : NULL)
            check_qemu_element(check, child, ++count <= QEMU_ARGUMENTS_MAX ? rendered : NULL);
    }

    xmlNode *emulator = xml_find(check->root, "devices/emulator");
    if (xml_text(emulator) && !target_trusts_emulator(check->target, xml_text(emulator)) &&
        !domain_rendered(check->domain, "emulator", emulator))
        reject(
            check, CHOICES_ALL, emulator,
            "<emulator> \"%.200s\" is not the distribution's QEMU, and could leave encryption out; remove it, "
            "or list it under \"emulators\" in the settings",
            xml_text(emulator));
}

int domain_check_compat(const Domain *domain, const Target *target, Compatibility *ret) {
    Compat check = compat_begin(domain, target, &ret->findings);

    check_platform(&check);
    check_repeats(&check);
    check_boot(&check);
    check_firmware(&check);
    check_firmware_image(&check);
    check_host_has_machine(&check);
    check_cpu(&check);
    check_memory(&check);

    check_passthrough(&check);
    if (domain->l1.node)
        check_l1(&check);
    check_devices(&check);
    check_launch_security(&check);

    check_qemu(&check);
    check_kernel_mark(&check, ret);
    return ret->findings.failed || ret->at_launch.failed ? -ENOMEM : 0;
}

int domain_check_live_devices(const Domain *domain, const Target *target, Choice choice,
                              StringList *ret_problems) {
    _cleanup_(findings_done) Findings findings = {0};
    Compat check = compat_begin(domain, target, &findings);

    FOREACH_CHILD (device, xml_find(domain->root, "devices")) {
        check.live_device = device;
        check_device(&check, device);
        if (xml_is(device, "memory"))
            reject(&check, CHOICES_ES_AND_SNP, device,
                   "<memory> is a hot-plugged module, which ES and SNP guests cannot use; remove it");
    }
    string_list_extend(ret_problems, findings_problems(&findings, choice));
    return findings.failed || ret_problems->failed ? -ENOMEM : 0;
}
