/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Checks a domain's devices. */

#include "lib/compat/areas.h"

#define QEMU_VERSION_WITH_SNP_VFIO VERSION_OF(10, 1)

/* Unlike VFIO, vDPA does not track which pages an SNP guest has made private or shared. */
static bool is_vdpa(const xmlNode *device) {
    return xml_attribute_is(device, "type", "vdpa") || xml_attribute_is(device, "type", "vhostvdpa");
}

/* The host maps all of a guest's memory for these, through VFIO or vDPA. */
static bool is_assigned_device(const xmlNode *device) {
    if (xml_is(device, "hostdev"))
        return xml_attribute_is(device, "type", "pci") || xml_attribute_is(device, "type", "mdev");
    if (xml_is(device, "interface"))
        return xml_attribute_is(device, "type", "hostdev") || xml_attribute_is(device, "type", "vdpa");
    return xml_is(device, "disk") &&
           (xml_attribute_is(device, "type", "nvme") || xml_attribute_is(device, "type", "vhostvdpa"));
}

static bool maps_host_file(const xmlNode *device) {
    if (xml_is(device, "shmem"))
        return true;
    return xml_is(device, "memory") && (xml_attribute(device, "access") || xml_find(device, "source/path"));
}

static bool has_frame_buffer(const xmlNode *video) {
    const xmlNode *model = xml_find(video, "model");

    return !xml_attribute_is(model, "type", "none") && !xml_attribute_is(model, "type", "virtio");
}

static bool has_only_32_bit_dma(const xmlNode *device) {
    const char *card = xml_attribute(xml_find(device, "model"), "type"),
               *model = xml_attribute(device, "model");

    if (xml_is(device, "interface"))
        return !card || word_lookup(WORDS("rtl8139", "pcnet", "e1000"), card) >= 0;
    if (xml_is(device, "controller"))
        return model && (strstr(model, "uhci") || strstr(model, "ohci") || strstr(model, "ehci"));
    return xml_is(device, "disk") && xml_attribute_is(xml_find(device, "target"), "bus", "ide");
}

/*
 * Linux maps a device's RAM without the C-bit, so a passthrough guest and QEMU would not agree on its
 * contents. A TPM's buffers are smaller than a page, and so are emulated as its registers are.
 */
static void check_passthrough_device(Compat *check, xmlNode *device) {
    if (xml_is(device, "shmem"))
        reject(check, CHOICES_PASSTHROUGH, device,
               "<shmem> is memory on a device, which a passthrough guest cannot share with L1; remove it");
    if (xml_is(device, "video") && has_frame_buffer(device) && device != check->defaults.video)
        reject(check, CHOICES_PASSTHROUGH, device,
               "<video> gives the guest a frame buffer, which a passthrough guest cannot share with L1; use "
               "<video><model type='virtio'/></video>, or type='none'");
    if (has_only_32_bit_dma(device) && !legacy_device_is_default(&check->defaults, device))
        caution(
            check, SHARED_KEY_SNP, device,
            "<%s> is a device that needs memory below 4 GiB, which an SNP passthrough guest lacks; use virtio, "
            "or qemu-xhci for USB",
            xml_name(device));
}

void check_device(Compat *check, xmlNode *device) {
    const HostFacts *host = &check->target->host;
    xmlNode *driver = xml_find(device, "driver");
    const char *name = xml_name(device);
    uint64_t qemu_version = check->defaults.qemu->version;

    if (xml_is(device, "memballoon")) /* rendering removes it */
        return;
    if (xml_attribute_is(driver, "iommu", "off"))
        reject(
            check, CHOICES_VIRTUALIZATION, driver,
            "<driver iommu='off'> leaves this <%.40s> unable to reach encrypted memory; remove the attribute",
            name);
    if (xml_attribute_is(device, "model", "virtio-transitional") ||
        xml_attribute_is(xml_find(device, "model"), "type", "virtio-transitional"))
        reject(
            check, CHOICES_ALL, device,
            "<%.40s> is virtio-transitional, which QEMU refuses in an encrypted guest; use virtio-non-transitional",
            name);

    if (host_backend(host)->memory_from_kvm && maps_host_file(device))
        reject(
            check, CHOICES_VIRTUALIZATION, device,
            "<%s> maps a file, but in an encrypted L1 all of this guest's memory comes from KVM; remove it",
            name);

    check_passthrough_device(check, device);
    /* A device in a running guest is evidently supported. */
    if (!check->live_device)
        check_host_has_device(check, device);

    if (is_assigned_device(device) && host->l1_variant != VARIANT_NONE)
        reject(check, CHOICES_ALL, device,
               "<%s> assigns a host device, which an encrypted L1 cannot do; remove it", name);
    else if (is_assigned_device(device) && qemu_version < QEMU_VERSION_WITH_SNP_VFIO)
        reject(check, CHOICES_SNP, device,
               "<%s> assigns a host device, which takes QEMU 10.1 for an SNP guest, and %s; remove it", name,
               qemu_version ? "this host's is older" : "the version of this one is not known");
    else if (is_assigned_device(device) && is_vdpa(device))
        reject(check, CHOICES_SNP, device,
               "<%s> is a vDPA device, which QEMU refuses for an SNP guest; remove it", name);
}

void check_devices(Compat *check) {
    xmlNode *vmcoreinfo = xml_find(check->root, "features/vmcoreinfo");

    if (vmcoreinfo && !xml_attribute_is(vmcoreinfo, "state", "off"))
        reject(check, CHOICES_VIRTUALIZATION, vmcoreinfo,
               "<vmcoreinfo> crashes the kernel of an encrypted guest through its DMA; remove it");
    FOREACH_DEVICE (device, check->root)
        check_device(check, device);
}
