/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Checks a domain's devices. */

#include "lib/backend/qemu/check/check.h"

#define QEMU_VERSION_WITH_SNP_VFIO VERSION_OF(10, 1)

/* Checks that the host's QEMU and kernel support each device. An unknown feature counts as present. */

#define NO_QEMU_FEATURE _QEMU_FEATURE_MAX
#define NO_KERNEL_FEATURE _KERNEL_FEATURE_MAX

/* A device needs the features if the element at `path` in it has that attribute, or with none, exists. */
typedef struct Need {
    const char *device;
    const char *path;
    const char *attribute;
    const char *value;
    QemuFeature qemu;
    KernelFeature kernel;
    const char *remedy;
} Need;

#define REMOVE "remove it"
#define MAP_IT "attach the storage to the host, and give the guest the block device or file"
#define PROTOCOL(name, feature) {"disk", "source", "protocol", (name), (feature), NO_KERNEL_FEATURE, MAP_IT}
#define CONVERT_IT "convert the image to qcow2 with qemu-img"
/* A disk gives its format in one element, and each of its backing files in another. */
#define FORMAT(name, feature)                                                       \
    {"disk", "driver", "type", (name), (feature), NO_KERNEL_FEATURE, CONVERT_IT}, { \
        "disk", "format", "type", (name), (feature), NO_KERNEL_FEATURE, CONVERT_IT  \
    }

static const Need needs[] = {
    {"graphics", NULL, "type", "spice", QEMU_SPICE, NO_KERNEL_FEATURE, "use type='vnc'"},
    {"graphics", NULL, "type", "vnc", QEMU_VNC, NO_KERNEL_FEATURE, "remove it, and use a serial console"},
    {"audio", NULL, "type", "spice", QEMU_SPICE, NO_KERNEL_FEATURE, "use type='none'"},
    {NULL, NULL, "type", "spicevmc", QEMU_SPICE, NO_KERNEL_FEATURE, REMOVE},
    {NULL, NULL, "type", "spiceport", QEMU_SPICE, NO_KERNEL_FEATURE, REMOVE},
    {"video", "model", "type", "qxl", QEMU_QXL, NO_KERNEL_FEATURE, "use type='virtio'"},
    {"video", "model", "type", "virtio", QEMU_VIRTIO_GPU, NO_KERNEL_FEATURE, "use type='none'"},
    {"redirdev", NULL, NULL, NULL, QEMU_USB_REDIRECTION, NO_KERNEL_FEATURE, REMOVE},
    {"hostdev", NULL, "type", "usb", QEMU_USB_HOST, NO_KERNEL_FEATURE, REMOVE},
    {"smartcard", NULL, NULL, NULL, QEMU_SMARTCARD, NO_KERNEL_FEATURE, REMOVE},
    {"tpm", "backend", "type", "emulator", QEMU_TPM, NO_KERNEL_FEATURE, REMOVE},
    {"vsock", NULL, NULL, NULL, QEMU_VSOCK, KERNEL_VSOCK, REMOVE},
    {"filesystem", NULL, NULL, NULL, QEMU_9P, NO_KERNEL_FEATURE, "put the files on a disk image"},
    {"filesystem", "driver", "type", "virtiofs", QEMU_VIRTIOFS, NO_KERNEL_FEATURE,
     "put the files on a disk image"},
    {"interface", NULL, "type", "user", QEMU_USER_NETWORK, NO_KERNEL_FEATURE,
     "use type='network' or 'bridge'"},
    {"interface", "driver", "name", "vhost", NO_QEMU_FEATURE, KERNEL_VHOST_NET, "use <driver name='qemu'>"},
    {"disk", "driver", "io", "io_uring", QEMU_IO_URING, KERNEL_IO_URING, "use io='threads' or 'native'"},
    PROTOCOL("rbd", QEMU_RBD),
    PROTOCOL("iscsi", QEMU_ISCSI),
    PROTOCOL("gluster", QEMU_GLUSTER),
    PROTOCOL("nfs", QEMU_NFS),
    PROTOCOL("http", QEMU_HTTP),
    PROTOCOL("https", QEMU_HTTP),
    PROTOCOL("ftp", QEMU_HTTP),
    PROTOCOL("ftps", QEMU_HTTP),
    PROTOCOL("ssh", QEMU_SSH),
    FORMAT("vmdk", QEMU_VMDK),
    FORMAT("vpc", QEMU_VPC),
    FORMAT("vhdx", QEMU_VHDX),
    FORMAT("vdi", QEMU_VDI),
    FORMAT("qed", QEMU_QED),
    FORMAT("qcow", QEMU_QCOW),
    {"interface", NULL, "type", "vdpa", QEMU_VDPA, NO_KERNEL_FEATURE, REMOVE},
};

static const char *const kernel_remedies[_KERNEL_FEATURE_MAX] = {
    [KERNEL_VHOST_NET] = "'modprobe vhost_net'",
    [KERNEL_VSOCK] = "'modprobe vhost_vsock'",
    [KERNEL_IO_URING] = "'sysctl kernel.io_uring_disabled=0'",
};

/* Another program does the work for these, so QEMU can do without the feature. */
static QemuFeature feature_served_otherwise(const xmlNode *device) {
    if (xml_attribute_is(xml_find(device, "driver"), "type", "virtiofs") && xml_is(device, "filesystem"))
        return QEMU_9P;
    return xml_attribute_is(xml_find(device, "backend"), "type", "passt") ? QEMU_USER_NETWORK
                                                                          : NO_QEMU_FEATURE;
}

static bool has_need(const xmlNode *device, const xmlNode *layer, const Need *need) {
    return (!need->device || xml_is(device, need->device)) &&
           (!need->attribute ||
            xml_attribute_is(need->path ? xml_find(layer, need->path) : layer, need->attribute, need->value));
}

static void check_need(Compat *check, const xmlNode *device, const xmlNode *layer, const Need *need) {
    if (need->qemu != NO_QEMU_FEATURE && check->defaults.qemu->features[need->qemu] == SUPPORT_NO)
        reject(check, CHOICES_ALL, layer, "<%.40s> needs %s, which this host's QEMU lacks; %s",
               xml_name(device), qemu_feature_names[need->qemu], need->remedy);
    else if (need->kernel != NO_KERNEL_FEATURE &&
             check->target->host.kernel.features[need->kernel] == SUPPORT_NO)
        reject(
            check, CHOICES_ALL, layer,
            "<%.40s> needs %s, which this host's kernel does not offer; %s, or run %s and 'nsevctl reconcile'",
            xml_name(device), kernel_feature_names[need->kernel], need->remedy,
            kernel_remedies[need->kernel]);
}

static void check_host_has_device(Compat *check, xmlNode *device) {
    static const Need vnc = {.qemu = QEMU_VNC, NO_KERNEL_FEATURE, "remove it, and use a serial console"};

    if (spice_device_is_default(&check->defaults, device)) {
        if (xml_is(device, "graphics") && check->defaults.qemu->features[QEMU_SPICE] == SUPPORT_NO)
            check_need(check, device, device, &vnc);
        return;
    }
    if (device == check->defaults.video)
        return;
    QemuFeature served = feature_served_otherwise(device);
    for (const xmlNode *layer = device; layer; layer = xml_find(layer, "backingStore"))
        for (const Need *need = needs; need < needs + ELEMENTSOF(needs); need++)
            if (has_need(device, layer, need) && (served == NO_QEMU_FEATURE || served != need->qemu))
                check_need(check, device, layer, need);
}

void check_host_has_machine(Compat *check) {
    xmlNode *type = xml_find(check->root, "os/type");

    if (machine_is_too_new(check->domain, check->target) && !machine_is_default(check->domain, check->target))
        reject(check, CHOICES_ALL, type,
               "<type machine='%.40s'> is newer than this host's QEMU; use 'q35' or 'pc'",
               xml_attribute(type, "machine"));
}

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
    if (xml_is(device, "watchdog") && xml_attribute_is(device, "action", "dump"))
        reject(
            check, CHOICES_PASSTHROUGH, device,
            "<watchdog action='dump'> would write a passthrough guest's RAM to a disk that L0 may read; use "
            "action='pause', and then 'virsh dump'");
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

    if (host->backend->memory_from_kvm && maps_host_file(device))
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
