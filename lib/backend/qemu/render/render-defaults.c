/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Adapts the default devices that a guest's mechanism or QEMU cannot run. */

#include "lib/backend/qemu/render/defaults.h"
#include "lib/backend/qemu/render/render-step.h"
#include "lib/domain/metadata.h"

static void adapt_spice(Render *render, const DeviceDefaults *defaults) {
    bool lacks_spice = defaults->qemu->features[QEMU_SPICE] == SUPPORT_NO;
    bool lacks_redirection = defaults->qemu->features[QEMU_USB_REDIRECTION] == SUPPORT_NO;
    xmlNode *display = defaults->spice_display;

    FOREACH_DEVICE (device, render->root) {
        if (device == display || !spice_device_is_default(defaults, device) ||
            !(lacks_spice || (lacks_redirection && xml_is(device, "redirdev"))))
            continue;
        changed(render, "removed SPICE's <%s>, which this host's QEMU lacks", xml_name(device));
        /* A sound card may name this backend. */
        if (xml_is(device, "audio"))
            xml_set_attribute(device, "type", "none");
        else
            xml_remove(device);
    }
    if (!lacks_spice || !display)
        return;

    changed(render, "set <graphics type='vnc'>, as this host's QEMU lacks SPICE");
    rendered_note(render->guest, "graphics", "vnc", "spice");
    xml_set_attribute(display, "type", "vnc");
    xml_unset_attribute(display, "tlsPort");
    xml_remove(xml_find(display, "image"));
}

static void adapt_video(Render *render, const DeviceDefaults *defaults) {
    xmlNode *display = xml_find(render->root, "devices/graphics"),
            *video = xml_find(render->root, "devices/video");
    const char *model = xml_attribute(xml_find(video, "model"), "type");
    bool passthrough = render->choice.mechanism == MECHANISM_PASSTHROUGH;

    /* For a display without a card, libvirt adds one with a frame buffer. */
    if (!display || video != defaults->video)
        return;
    if (!passthrough && !(streq_ptr(model, "qxl") && defaults->qemu->features[QEMU_QXL] == SUPPORT_NO))
        return;

    changed(render, "set <video> to virtio, as %s",
            passthrough ? "a passthrough guest cannot share a frame buffer" : "this host's QEMU lacks QXL");
    rendered_note(render->guest, "video", "virtio", model);
    video = video ? video : xml_add(display->parent, NULL, "video", NULL);
    xml_remove(xml_find(video, "model"));
    xml_set_attribute(xml_add(video, NULL, "model", NULL), "type", "virtio");
}

/* How many disks are named sda, sdb and so on, by the name's last letter. */
typedef int DiskNames[UCHAR_MAX + 1];

static void count_disk_name(DiskNames taken, const xmlNode *device, int change) {
    const char *name = xml_attribute(xml_find(device, "target"), "dev");

    if (name && startswith(name, "sd") && strlen(name) == 3)
        taken[(uint8_t)name[2]] += change;
}

/* Linux calls a disk on either bus /dev/sdX. */
static void move_to_sata(Render *render, xmlNode *disk, DiskNames taken) {
    xmlNode *target = xml_find(disk, "target");
    char name[] = "sda";

    while (name[2] < 'z' && taken[(uint8_t)name[2]] > 0)
        name[2]++;
    count_disk_name(taken, disk, -1);
    taken[(uint8_t)name[2]]++;
    changed(render, "moved an IDE <disk> to SATA as %s, as IDE needs memory below 4 GiB", name);
    rendered_note(render->guest, "disk-bus", "sata", "ide");
    xml_set_attribute(target, "dev", name);
    xml_set_attribute(target, "bus", "sata");
    xml_remove(xml_find(disk, "address"));
}

static void adapt_legacy_device(Render *render, xmlNode *device, DiskNames taken) {
    if (xml_is(device, "disk")) {
        move_to_sata(render, device, taken);
    } else if (xml_is(device, "interface")) {
        xmlNode *model = xml_ensure(device, "model", NULL);

        changed(render, "set the default network card to virtio, as it needs memory below 4 GiB");
        rendered_note(render->guest, "network-card", "virtio", xml_attribute(model, "type"));
        xml_set_attribute(model, "type", "virtio");
    } else {
        changed(render, "set the USB controller to qemu-xhci, as USB 2 needs memory below 4 GiB");
        rendered_note(render->guest, "usb", "qemu-xhci", "ich9-ehci1");
        if (!xml_attribute_is(device, "model", "ich9-ehci1")) {
            xml_remove(device);
            return;
        }
        xml_set_attribute(device, "model", "qemu-xhci");
        xml_set_attribute(device, "ports", "15");
        xml_remove(xml_find(device, "address"));
    }
}

/* A passthrough guest has no SMBIOS, but cloud-init also reads its data source from the command line. */
static void adapt_cloud_init(Render *render) {
    xmlNode *os = xml_find(render->root, "os");
    const char *serial = cloud_init_serial(render->domain), *line = xml_text(xml_find(os, "cmdline"));

    if (!smbios_is_only_for_cloud_init(render->domain) || (line && strstr(line, "ds=")))
        return;

    /* First, since what follows a "--" is init's. */
    _cleanup_free_ char *joined = text_format("%s%s%s", serial, line ? " " : "", line ? line : "");
    render->out->changes.failed |= !joined;
    changed(render, "added %.80s to <cmdline>, as a passthrough guest has no SMBIOS tables", serial);
    rendered_note(render->guest, "cloud-init", serial, NULL);
    xml_set_text(joined ? xml_ensure(os, "cmdline", WORDS("initrd", "kernel")) : NULL, joined);
}

static void adapt_machine(Render *render) {
    xmlNode *type = xml_find(render->root, "os/type");
    const char *machine = xml_attribute(type, "machine");

    if (!machine_is_too_new(render->domain, render->target))
        return;

    const char *latest = strstr(machine, "q35") ? "q35" : "pc";
    changed(render, "set <type machine='%s'>, as %.40s is newer than the QEMU with nested SEV", latest,
            machine);
    rendered_note(render->guest, "machine", latest, machine);
    xml_set_attribute(type, "machine", latest);
}

void render_defaults(Render *render) {
    DeviceDefaults defaults = device_defaults_find(render->domain, render->target);
    DiskNames taken = {0};

    adapt_machine(render);
    adapt_spice(render, &defaults);
    adapt_video(render, &defaults);
    FOREACH_DEVICE (device, render->root)
        count_disk_name(taken, device, 1);
    FOREACH_DEVICE (device, render->root)
        if (choice_has_ranges(render->choice) && legacy_device_is_default(&defaults, device))
            adapt_legacy_device(render, device, taken);
    if (render->choice.mechanism == MECHANISM_PASSTHROUGH)
        adapt_cloud_init(render);
}
