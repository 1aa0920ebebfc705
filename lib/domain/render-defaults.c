/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Mends the default devices that a guest's mechanism or QEMU cannot run. */

#include "lib/base/text.h"
#include "lib/domain/defaults.h"
#include "lib/domain/metadata.h"
#include "lib/domain/qemu-arguments.h"
#include "lib/domain/render-step.h"

#define FOREACH_DEVICE(device, root) \
    FOREACH_CHILD (devices, root)    \
        FOREACH_CHILD (device, xml_is(devices, "devices") ? devices : NULL)

static bool qemu_lacks(const Render *render, QemuFeature feature) {
    return domain_qemu(render->domain, render->target)->features[feature] == SUPPORT_NO;
}

/* `mend` returns whether the device is to go. */
static void mend_devices(Render *render, bool (*mend)(Render *render, xmlNode *device)) {
    FOREACH_CHILD (devices, render->root)
        for (xmlNode *device = xml_is(devices, "devices") ? xmlFirstElementChild(devices) : NULL, *next;
             device; device = next) {
            next = xmlNextElementSibling(device);
            if (mend(render, device))
                xml_remove(device);
        }
}

static bool mend_spice_companion(Render *render, xmlNode *device) {
    if (xml_is(device, "graphics") || !spice_device_is_default(render->domain, device))
        return false;
    if (!qemu_lacks(render, QEMU_SPICE) &&
        !(xml_is(device, "redirdev") && qemu_lacks(render, QEMU_USB_REDIRECTION)))
        return false;

    changed(render, "removed SPICE's <%s>, which this host's QEMU lacks", xml_name(device));
    /* A sound card may name this backend. */
    if (xml_is(device, "audio")) {
        xml_set_attribute(device, "type", "none");
        return false;
    }
    return true;
}

static void mend_spice(Render *render) {
    xmlNode *display = xml_find(render->root, "devices/graphics");

    mend_devices(render, mend_spice_companion);
    if (!qemu_lacks(render, QEMU_SPICE) || !spice_device_is_default(render->domain, display))
        return;
    changed(render, "set <graphics type='vnc'>, as this host's QEMU lacks SPICE");
    record_change(render->guest, "graphics", "vnc", "spice");
    xml_set_attribute(display, "type", "vnc");
    xml_unset_attribute(display, "tlsPort");
    xml_remove(xml_find(display, "image"));
}

static void mend_video(Render *render) {
    xmlNode *display = xml_find(render->root, "devices/graphics"),
            *video = xml_find(render->root, "devices/video");
    const char *model = xml_attribute(xml_find(video, "model"), "type");
    bool passthrough = render->choice.mechanism == MECHANISM_PASSTHROUGH;

    /* For a display without a card, libvirt adds one with a frame buffer. */
    if (!display || (video && !video_is_default(render->domain, video)))
        return;
    if (!passthrough && !(streq_ptr(model, "qxl") && qemu_lacks(render, QEMU_QXL)))
        return;

    changed(render, "set <video> to virtio, as %s",
            passthrough ? "a passthrough guest cannot share a frame buffer" : "this host's QEMU lacks QXL");
    record_change(render->guest, "video", "virtio", model);
    video = video ? video : xml_add(display->parent, NULL, "video", NULL);
    xml_remove(xml_find(video, "model"));
    xml_set_attribute(xml_add(video, NULL, "model", NULL), "type", "virtio");
}

static bool disk_name_is_taken(xmlNode *root, const char *name) {
    FOREACH_DEVICE (device, root)
        if (xml_attribute_is(xml_find(device, "target"), "dev", name))
            return true;
    return false;
}

/* Linux calls a disk on either bus /dev/sdX. */
static void move_to_sata(Render *render, xmlNode *disk) {
    xmlNode *target = xml_find(disk, "target");
    char name[] = "sda";

    while (name[2] < 'z' && disk_name_is_taken(render->root, name))
        name[2]++;
    changed(render, "moved an IDE <disk> to SATA as %s, as IDE needs memory below 4 GiB", name);
    record_change(render->guest, "disk-bus", "sata", "ide");
    xml_set_attribute(target, "dev", name);
    xml_set_attribute(target, "bus", "sata");
    xml_remove(xml_find(disk, "address"));
}

static bool mend_legacy_device(Render *render, xmlNode *device) {
    if (!legacy_device_is_default(render->domain, device))
        return false;

    if (xml_is(device, "disk")) {
        move_to_sata(render, device);
    } else if (xml_is(device, "interface")) {
        xmlNode *model = xml_ensure(device, "model", NULL);

        changed(render, "set the default network card to virtio, as it needs memory below 4 GiB");
        record_change(render->guest, "network-card", "virtio", xml_attribute(model, "type"));
        xml_set_attribute(model, "type", "virtio");
    } else {
        changed(render, "set the USB controller to qemu-xhci, as USB 2 needs memory below 4 GiB");
        record_change(render->guest, "usb", "qemu-xhci", "ich9-ehci1");
        if (!xml_attribute_is(device, "model", "ich9-ehci1"))
            return true;
        xml_set_attribute(device, "model", "qemu-xhci");
        xml_set_attribute(device, "ports", "15");
        xml_remove(xml_find(device, "address"));
    }
    return false;
}

/* cloud-init takes the same words from either. */
static void mend_cloud_init(Render *render) {
    static const char *const neighbours[] = {"initrd", "kernel", NULL};
    xmlNode *os = xml_find(render->root, "os");
    const char *serial = cloud_init_serial(render->domain), *line = xml_text(xml_find(os, "cmdline"));

    if (!smbios_is_only_for_cloud_init(render->domain) || (line && strstr(line, "ds=")))
        return;

    /* First, since what follows a "--" is init's. */
    _cleanup_free_ char *joined = text_format("%s%s%s", serial, line ? " " : "", line ? line : "");
    render->out->changes.failed |= !joined;
    changed(render, "added %.80s to <cmdline>, as a passthrough guest has no SMBIOS tables", serial);
    record_change(render->guest, "cloud-init", serial, NULL);
    xml_set_text(joined ? xml_ensure(os, "cmdline", neighbours) : NULL, joined);
}

static void mend_machine(Render *render) {
    xmlNode *type = xml_find(render->root, "os/type");
    const char *machine = xml_attribute(type, "machine");

    if (!machine_is_too_new(render->domain, render->target))
        return;

    const char *latest = strstr(machine, "q35") ? "q35" : "pc";
    changed(render, "set <type machine='%s'>, as %.40s is newer than the QEMU with nested SEV", latest,
            machine);
    record_change(render->guest, "machine", latest, machine);
    xml_set_attribute(type, "machine", latest);
}

void render_defaults(Render *render) {
    mend_machine(render);
    mend_spice(render);
    mend_video(render);
    if (choice_has_ranges(render->choice))
        mend_devices(render, mend_legacy_device);
    if (render->choice.mechanism == MECHANISM_PASSTHROUGH)
        mend_cloud_init(render);
}
