/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/check/allow-list.h"

#include "lib/base/guest-channel.h"

/* clang-format off */
#define ANY_DEVICE \
    {"alias", .attributes = "name"}, \
    {"address", .attributes = "type=pci|drive|virtio-serial|usb|isa domain bus slot function multifunction " \
                              "controller target unit port iobase irq"}
#define VIRTIO_OPTIONS "iommu ats packed"
#define BOOT_ORDER {"boot", .attributes = "order"}

static const ElementRule backing_store[] = {
    {"format", .attributes = "type=raw|qcow2"},
    {"source", .attributes = "file=*"},
    {"backingStore", .attributes = "type=file index", CONTENT_IMAGE, backing_store},
    {0},
};

static const ElementRule disk[] = {
    {"driver", .attributes = "name=qemu type=raw|qcow2 cache io discard detect_zeroes error_policy "
                             "rerror_policy queues " VIRTIO_OPTIONS},
    {"source", .attributes = "file=* index"},
    {"backingStore", .attributes = "type=file index", CONTENT_IMAGE, backing_store},
    /* On bus='sd', libvirt drops the backing chain that the XML gives, and reads the image's own. */
    {"target", .attributes = "dev bus=virtio|scsi|sata|ide|usb tray removable rotation_rate"},
    {"serial", .content = CONTENT_WORD},
    {.names = "readonly"},
    BOOT_ORDER,
    ANY_DEVICE,
    {0},
};

static const ElementRule interface[] = {
    {"source", .attributes = "network"},
    {"mac", .attributes = "address"},
    {"model", .attributes = "type"},
    {"driver", .attributes = "name=qemu|vhost queues " VIRTIO_OPTIONS},
    {"link", .attributes = "state"},
    {"mtu", .attributes = "size"},
    {"rom", .attributes = "bar enabled"},
    BOOT_ORDER,
    ANY_DEVICE,
    {0},
};

static const ElementRule devices[] = {
    {"emulator", .content = CONTENT_EMULATOR},
    {"disk", .attributes = "type=file device=disk|cdrom model", CONTENT_IMAGE, disk, .repeats = true},
    {"interface", .attributes = "type=network", .children = interface, .required = "type", .repeats = true},
    {"controller", .attributes = "type=pci|usb|sata|ide|scsi|virtio-serial index model ports", .repeats = true,
     RULES({"model", .attributes = "name"},
           {"target", .attributes = "chassis chassisNr port hotplug"},
           {"master", .attributes = "startport"},
           {"driver", .attributes = "queues " VIRTIO_OPTIONS},
           ANY_DEVICE)},
    {"serial|console", .attributes = "type=pty|null", .repeats = true,
     RULES({"target", .attributes = "type port", RULES({"model", .attributes = "name"})}, ANY_DEVICE)},
    /* With no path, libvirt makes the socket in the guest's private directory, under the target's name. */
    {"channel", .attributes = "type=unix", .repeats = true,
     RULES({"source", .attributes = "mode=bind"},
           {"target", .attributes = "type=virtio name=org.qemu.guest_agent.0|" CHANNEL_NAME},
           ANY_DEVICE)},
    {"input", .attributes = "type=mouse|keyboard|tablet bus=ps2|usb|virtio model", .repeats = true,
     RULES({"driver", .attributes = VIRTIO_OPTIONS}, ANY_DEVICE)},
    {"video", RULES({"model", .attributes = "type=none|vga|cirrus|bochs|ramfb|virtio vram heads primary"},
                    {"driver", .attributes = VIRTIO_OPTIONS},
                    ANY_DEVICE)},
    {"audio", .attributes = "id type=none"},
    {"rng", .attributes = "model",
     RULES({"backend", .attributes = "model=random|builtin", CONTENT_RANDOM_DEVICE},
           {"rate", .attributes = "bytes period"},
           {"driver", .attributes = VIRTIO_OPTIONS},
           ANY_DEVICE)},
    {"watchdog", .attributes = "model action=reset|shutdown|poweroff|pause|none|inject-nmi", .repeats = true,
     RULES(ANY_DEVICE)},
    {"panic", .attributes = "model=isa|pvpanic", RULES(ANY_DEVICE)},
    {"memballoon", .attributes = "model autodeflate freePageReporting",
     RULES({"stats", .attributes = "period"}, {"driver", .attributes = VIRTIO_OPTIONS}, ANY_DEVICE)},
    {0},
};

static const ElementRule os[] = {
    {"type", .attributes = "arch machine", CONTENT_WORD},
    {"firmware", RULES({"feature", .attributes = "enabled name", .repeats = true})},
    {"loader", .attributes = "type=rom|pflash readonly=yes stateless=yes secure=no format=raw", CONTENT_LOADER,
     .required = "type"},
    {"kernel|initrd", .content = CONTENT_TENANT_FILE},
    {"cmdline", .content = CONTENT_TEXT},
    {"boot", .attributes = "dev", .repeats = true},
    {"bootmenu", .attributes = "enable timeout"},
    {"bios", .attributes = "useserial rebootTimeout"},
    {"smbios", .attributes = "mode=emulate|sysinfo"},
    {0},
};

static const ElementRule cpu[] = {
    {"model|vendor", .attributes = "fallback", CONTENT_WORD},
    {"topology", .attributes = "sockets dies clusters cores threads"},
    {"feature", .attributes = "policy name", .repeats = true},
    {"cache", .attributes = "level mode"},
    {"maxphysaddr", .attributes = "mode bits limit"},
    {"numa", RULES({"cell", .attributes = "id cpus=* memory unit", .repeats = true})},
    {0},
};

static const ElementRemedy remedies[] = {
    {"log", "remove it, as libvirt would write that file as root"},
    {"graphics", "remove it, and use <serial type='pty'>"},
    {"nvram", "remove it with <loader> and firmware='efi', and nsev gives the guest OVMF"},
    {"filesystem", "put the files on a disk image instead"},
    {0},
};

const AllowList qemu_allow_list = {.remedies = remedies, .domain = {"domain", .attributes = "type=kvm|qemu id", RULES(
    {"name|uuid|genid|title|description", .content = CONTENT_TEXT},
    {"metadata", .content = CONTENT_OPAQUE},
    {"memory|currentMemory|maxMemory", .attributes = "unit slots", CONTENT_WORD},
    {"memtune", RULES({"hard_limit", .attributes = "unit", CONTENT_WORD})},
    {"memoryBacking", RULES({.names = "locked|nosharepages"}, {"source", .attributes = "type=anonymous|memfd"})},
    {"vcpu", .attributes = "placement=static current", CONTENT_WORD},
    {"sysinfo", .attributes = "type=smbios",
     RULES({"bios|system|baseBoard|chassis|oemStrings",
            RULES({"entry", .attributes = "name", CONTENT_TEXT, .repeats = true})})},
    {"os", .attributes = "firmware=efi", CONTENT_OS, os},
    {"features", RULES({"acpi|apic|pae|hap|pmu|vmport|smm|vmcoreinfo|pvspinlock|ps2", .attributes = "state eoi"},
                       {"ioapic", .attributes = "driver"},
                       {"kvm", RULES({"hidden", .attributes = "state"})})},
    {"cpu", .attributes = "mode match check migratable", .children = cpu},
    {"clock", .attributes = "offset=utc|localtime",
     RULES({"timer", .attributes = "name tickpolicy present track", .repeats = true})},
    {"on_poweroff|on_reboot|on_crash", .content = CONTENT_ON_EVENT},
    {"pm", RULES({"suspend-to-mem|suspend-to-disk", .attributes = "enabled"})},
    {"devices", .children = devices},
    {"seclabel", .attributes = "type=dynamic model=selinux|apparmor|dac relabel=yes", .repeats = true},
    {"launchSecurity", .attributes = "type kernelHashes authorKey vcek",
     RULES({"policy|cbitpos|reducedPhysBits|dhCert|session|guestVisibleWorkarounds|idBlock|idAuth|hostData",
            .content = CONTENT_TEXT, .repeats = true})})}};
/* clang-format on */
