/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/render/render.h"

#include "lib/backend/qemu/render/defaults.h"
#include "lib/domain/additions.h"
#include "lib/domain/metadata.h"
#include "lib/domain/qemu-arguments.h"

static bool attribute_rendered(const Domain *domain, const char *what, const xmlNode *node,
                               const char *name) {
    const char *value = rendered_value(domain->guest_element, what);

    return value && xml_attribute_is(node, name, value);
}

static void restore_attribute(Domain *domain, const char *what, xmlNode *node, const char *name,
                              StringList *changes) {
    const char *original = rendered_original(domain->guest_element, what);

    if (original && attribute_rendered(domain, what, node, name)) {
        string_list_say(changes, "put back <%s %s='%.40s'>", xml_name(node), name, original);
        xml_set_attribute(node, name, original);
    }
}

/* Rendering replaces only the distribution's QEMU, so any other "original" is forged. */
static void restore_emulator(Domain *domain, StringList *changes) {
    xmlNode *emulator = xml_find(domain->root, "devices/emulator");
    const char *original = rendered_original(domain->guest_element, "emulator");

    if (!domain_rendered(domain, "emulator", emulator))
        return;
    if (original && emulator_is_distributions(original)) {
        string_list_say(changes, "put back <emulator> %s", original);
        xml_set_text(emulator, original);
    } else {
        string_list_say(changes, "removed the <emulator> that nsev had chosen");
        xml_remove(emulator);
    }
}

static void restore_firmware(Domain *domain, StringList *changes) {
    xmlNode *os = xml_find(domain->root, "os"), *loader = xml_find(os, "loader");

    if (domain_rendered(domain, "read-only", loader) && xml_attribute_is(loader, "readonly", "yes")) {
        string_list_say(changes, "removed the readonly='yes' that nsev had added to <loader>");
        xml_unset_attribute(loader, "readonly");
    }
    if (!domain_rendered(domain, "loader", loader))
        return;
    /* Rendering leaves neither beside its loader, but libvirt adds them for an image that it knows. */
    xml_unset_attribute(os, "firmware");
    xml_remove(xml_find(os, "firmware"));
    xml_remove(loader);

    if (streq_ptr(rendered_original(domain->guest_element, "firmware-selection"), "efi")) {
        string_list_say(changes, "put back firmware='efi' in place of the <loader> that nsev had chosen");
        xml_set_attribute(os, "firmware", "efi");
    } else {
        string_list_say(changes, "removed the <loader> that nsev had chosen, so the guest boots a BIOS");
    }
}

/* Its state is still on the host, and the guest may have sealed keys to it. */
static void restore_tpm(Domain *domain, StringList *changes) {
    if (!rendered_value(domain->guest_element, "tpm") || xml_find(domain->root, "devices/tpm"))
        return;

    xmlNode *tpm = xml_add(xml_find(domain->root, "devices"), NULL, "tpm", NULL);
    string_list_say(changes, "put back the <tpm>");
    xml_set_attribute(tpm, "model", DEFAULT_TPM_MODEL);
    xml_set_attribute(xml_add(tpm, NULL, "backend", NULL), "type", "emulator");
}

static void restore_balloon(Domain *domain, StringList *changes) {
    xmlNode *balloon = xml_find(domain->root, "devices/memballoon");

    if (rendered_original(domain->guest_element, "memballoon")) {
        restore_attribute(domain, "memballoon", balloon, "model", changes);
    } else if (attribute_rendered(domain, "memballoon", balloon, "model")) {
        string_list_say(changes, "removed the <memballoon model='none'> that nsev had added");
        xml_remove(balloon);
    }
}

static void restore_security(Domain *domain, StringList *changes) {
    xmlNode *guest = domain->guest_element, *owner = domain->security.node;
    const char *cbitpos = rendered_original(guest, "cbitpos");

    if (domain_rendered_security(domain)) {
        string_list_say(changes, "removed the <launchSecurity> that nsev had added");
        xml_remove(TAKE_PTR(owner));
    }
    if (!owner && rendered_set_aside(guest)) {
        string_list_say(changes, "put back the <launchSecurity> that nsev had set aside");
        owner = xml_copy_into(domain->root, NULL, "launchSecurity", rendered_set_aside(guest));
    }
    if (attribute_rendered(domain, "kernel-hashes", owner, "kernelHashes")) {
        string_list_say(changes, "removed the kernelHashes='yes' that nsev had added");
        xml_unset_attribute(owner, "kernelHashes");
    }
    if (owner && cbitpos && !xml_find(owner, "cbitpos")) {
        string_list_say(changes, "put back <cbitpos> %.40s, which is another host's", cbitpos);
        xml_add(owner, NULL, "cbitpos", cbitpos);
    }
}

/* Takes an option only with its value, so that an "-object" of the owner's stays. */
static int remove_arguments(const char *rendered, xmlNode *commandline, StringList *changes) {
    for (xmlNode *option = xmlFirstElementChild(commandline), *next; option; option = next) {
        xmlNode *value = next = xmlNextElementSibling(option);

        if (!xml_attribute(option, "value") || !xml_attribute(value, "value"))
            continue;

        _cleanup_free_ char *pair =
            text_format("%s %s", xml_attribute(option, "value"), xml_attribute(value, "value"));
        if (!pair)
            return -ENOMEM;
        if (*pair != '-' || !text_find_word(rendered, pair))
            continue;
        string_list_say(changes, "removed the QEMU arguments that nsev had added");
        next = xmlNextElementSibling(value);
        xml_remove(option);
        xml_remove(value);
    }
    if (!xmlFirstElementChild(commandline))
        xml_remove(commandline);
    return 0;
}

int domain_unrender(Domain *domain, char **ret_xml, StringList *changes) {
    xmlNode *root = domain->root;

    domain->guest_element = metadata_find_own(root);
    restore_attribute(domain, "type", root, "type", changes);
    restore_attribute(domain, "cpu-mode", xml_find(root, "cpu"), "mode", changes);
    restore_emulator(domain, changes);
    restore_firmware(domain, changes);
    restore_tpm(domain, changes);
    restore_balloon(domain, changes);
    restore_security(domain, changes);
    guest_needs_render(domain, (GuestNeeds){0}, changes);
    if (l1_render(domain, &(L1Request){0}, changes) < 0)
        return -ENOMEM;
    const char *arguments = rendered_arguments(domain->guest_element);
    FOREACH_CHILD (node, root)
        if (qemu_element_is(node, "commandline") && remove_arguments(arguments, node, changes) < 0)
            return -ENOMEM;

    return rendering_remove_request(domain, ret_xml, changes);
}
