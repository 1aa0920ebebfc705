/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/render/defaults.h"

static bool is_one_of(const char *value, const char *const *words) {
    return value && word_lookup(words, value) >= 0;
}

/* Whether a node has nothing but the attributes and children that are named. */
static bool has_only(const xmlNode *node, const char *const *names) {
    for (const xmlAttr *attribute = node->properties; attribute; attribute = attribute->next)
        if (!is_one_of((const char *)attribute->name, names))
            return false;
    FOREACH_CHILD (child, (xmlNode *)node)
        if (!is_one_of(xml_name(child), names))
            return false;
    return true;
}

/* libvirt writes both features, and the template that it copies the store from. */
bool firmware_is_libvirts_selection(const Domain *domain) {
    xmlNode *os = xml_find(domain->root, "os"), *loader = xml_find(os, "loader");

    return domain->never_rendered && xml_attribute_is(os, "firmware", "efi") && xml_text(loader) &&
           xml_attribute_is(loader, "type", "pflash") && xml_find_second(os, "firmware/feature") &&
           xml_attribute(xml_find(os, "nvram"), "template") && !xml_find_second(os, "nvram");
}

bool selection_has_secure_boot(const Domain *domain) {
    return firmware_is_libvirts_selection(domain) &&
           xml_attribute_is(xml_find(domain->root, "os/loader"), "secure", "yes") &&
           !xml_find_second(domain->root, "features/smm");
}

/* What is known of the QEMU that would run it. Nothing is, if the owner named another program. */
static const QemuFacts *domain_qemu(const Domain *domain, const Target *target) {
    static const QemuFacts unknown;
    const xmlNode *emulator = xml_find(domain->root, "devices/emulator");
    const char *path = xml_text(emulator);
    bool nested = domain->l1.node || target->host.backend->own_emulator;

    if (path && !emulator_is_distributions(path) && !domain_rendered(domain, "emulator", emulator) &&
        !(nested && streq(path, target_nested_emulator(target))))
        return &unknown;
    return domain->l1.node ? &target->host.l0.qemu : &target->host.qemu;
}

bool machine_is_too_new(const Domain *domain, const Target *target) {
    const char *machine = xml_attribute(xml_find(domain->root, "os/type"), "machine");
    const char *number = machine ? strrchr(machine, '-') : NULL;
    uint64_t newest = domain_qemu(domain, target)->version, version;

    /* A build from between two releases has a micro version from 50 up, and the later one's machine types. */
    return number && newest != 0 && newest % 1000 < 50 && version_parse(number + 1, &version) &&
           version > newest;
}

bool machine_is_default(const Domain *domain, const Target *target) {
    const char *emulator = xml_text(xml_find(domain->root, "devices/emulator"));

    return domain->never_rendered && emulator && emulator_is_distributions(emulator) &&
           (domain->l1.node || target->host.backend->own_emulator);
}

bool tpm_is_default(const Domain *domain, const xmlNode *device) {
    const xmlNode *backend = xml_find(device, "backend");

    return domain->never_rendered && xml_attribute_is(device, "model", DEFAULT_TPM_MODEL) &&
           xml_attribute_is(backend, "type", "emulator") &&
           has_only(backend, WORDS("type", "version", "profile"));
}

/* One with a password, an address or a port would be opened in another way by VNC. */
static bool is_default_spice_display(const xmlNode *device) {
    const xmlNode *listen = xml_find(device, "listen");

    return xml_attribute_is(device, "type", "spice") && xml_attribute_is(device, "autoport", "yes") &&
           has_only(device, WORDS("type", "port", "tlsPort", "autoport", "image", "listen")) &&
           !xml_attribute(device, "listen") && !xml_find_second(device, "listen") &&
           (!listen || (xml_attribute_is(listen, "type", "address") && has_only(listen, WORDS("type"))));
}

static bool is_default_video(const xmlNode *device) {
    xmlNode *model = xml_find(device, "model");

    return !xml_find_second(device, "model") && !xmlFirstElementChild(model) &&
           is_one_of(xml_attribute(model, "type"), WORDS("qxl", "vga", "bochs", "cirrus"));
}

DeviceDefaults device_defaults_find(const Domain *domain, const Target *target) {
    xmlNode *display = xml_find(domain->root, "devices/graphics"),
            *video = xml_find(domain->root, "devices/video");
    const char *machine = xml_attribute(xml_find(domain->root, "os/type"), "machine");
    DeviceDefaults defaults = {domain_qemu(domain, target), .never_rendered = domain->never_rendered,
                               .i440fx = !machine || !strstr(machine, "q35")};

    /* Both tools add one video card, and only for a display. */
    if (!domain->never_rendered || !display)
        return defaults;
    if (is_default_spice_display(display) && !xml_find_second(domain->root, "devices/graphics"))
        defaults.spice_display = display;
    if (is_default_video(video) && !xml_find_second(domain->root, "devices/video"))
        defaults.video = video;
    return defaults;
}

bool spice_device_is_default(const DeviceDefaults *defaults, const xmlNode *device) {
    if (!defaults->spice_display)
        return false;
    if (xml_is(device, "channel") || xml_is(device, "redirdev"))
        return xml_attribute_is(device, "type", "spicevmc");
    return device == defaults->spice_display ||
           (xml_is(device, "audio") && xml_attribute_is(device, "type", "spice"));
}

bool legacy_device_is_default(const DeviceDefaults *defaults, const xmlNode *device) {
    const char *card = xml_attribute(xml_find(device, "model"), "type");

    if (!defaults->never_rendered)
        return false;
    if (xml_is(device, "interface"))
        return !card || (defaults->i440fx && is_one_of(card, WORDS("e1000", "rtl8139")));
    if (xml_is(device, "controller"))
        return is_one_of(xml_attribute(device, "model"),
                         WORDS("ich9-ehci1", "ich9-uhci1", "ich9-uhci2", "ich9-uhci3"));
    return xml_is(device, "disk") && defaults->i440fx &&
           xml_attribute_is(xml_find(device, "target"), "bus", "ide");
}

const char *cloud_init_serial(const Domain *domain) {
    if (!xml_attribute_is(xml_find(domain->root, "os/smbios"), "mode", "sysinfo"))
        return NULL;
    FOREACH_CHILD (entry, xml_find(domain->root, "sysinfo/system")) {
        const char *text = xml_attribute_is(entry, "name", "serial") ? xml_text(entry) : NULL;

        if (text && startswith(text, "ds=") && !text[strcspn(text, WHITESPACE "\"")])
            return text;
    }
    return NULL;
}

bool smbios_is_only_for_cloud_init(const Domain *domain) {
    const char *serial = cloud_init_serial(domain), *line = xml_text(xml_find(domain->root, "os/cmdline"));

    if (!serial || xmlChildElementCount(xml_find(domain->root, "sysinfo")) != 1 ||
        xml_find_second(domain->root, "sysinfo/system/entry"))
        return false;
    /* A tenant who attests the guest expects the command line that it wrote. */
    return (line && strstr(line, "ds=")) ||
           (domain->never_rendered && domain->request.attestation == ATTESTATION_NONE);
}
