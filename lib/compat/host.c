/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Checks that the host's QEMU and kernel support each device. An unknown feature counts as present. */

#include "lib/compat/areas.h"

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

void check_host_has_device(Compat *check, xmlNode *device) {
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
