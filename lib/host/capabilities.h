/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/cpu-features.h"

/* What a host's QEMU and kernel can do, of the things that builds and versions differ in. */

#define VERSION_OF(major, minor) ((major) * UINT64_C(1000000) + (minor) * UINT64_C(1000))

/* Each with its name in the host facts, then the answer of QEMU's that shows it, and the word that does. */
#define QEMU_FEATURES(X)                                                     \
    X(QEMU_SNP, "sev-snp", "types", "sev-snp-guest")                         \
    X(QEMU_PASSTHROUGH, "sev-passthrough", "types", "sev-passthrough-guest") \
    X(QEMU_NESTING, "sev-nested", "types", "sev-nested")                     \
    X(QEMU_SPICE, "spice", "types", "chardev-spicevmc")                      \
    X(QEMU_VNC, "vnc", "schema", "query-vnc")                                \
    X(QEMU_QXL, "qxl", "types", "qxl-vga")                                   \
    X(QEMU_VIRTIO_GPU, "virtio-gpu", "types", "virtio-gpu-pci")              \
    X(QEMU_USB_REDIRECTION, "usb-redir", "types", "usb-redir")               \
    X(QEMU_USB_HOST, "usb-host", "types", "usb-host")                        \
    X(QEMU_SMARTCARD, "smartcard", "types", "ccid-card-passthru")            \
    X(QEMU_TPM, "tpm", "types", "tpm-emulator")                              \
    X(QEMU_VSOCK, "vsock", "types", "vhost-vsock-pci")                       \
    X(QEMU_VIRTIOFS, "virtiofs", "types", "vhost-user-fs-pci")               \
    X(QEMU_9P, "9p", "types", "virtio-9p-pci")                               \
    X(QEMU_USER_NETWORK, "slirp", "networks", "user")                        \
    X(QEMU_IO_URING, "io_uring", "schema", "io_uring")                       \
    X(QEMU_RBD, "rbd", "formats", "rbd")                                     \
    X(QEMU_ISCSI, "iscsi", "formats", "iscsi")                               \
    X(QEMU_GLUSTER, "gluster", "formats", "gluster")                         \
    X(QEMU_NFS, "nfs", "formats", "nfs")                                     \
    X(QEMU_HTTP, "curl", "formats", "https")                                 \
    X(QEMU_SSH, "ssh", "formats", "ssh")                                     \
    X(QEMU_VMDK, "vmdk", "formats", "vmdk")                                  \
    X(QEMU_VPC, "vpc", "formats", "vpc")                                     \
    X(QEMU_VHDX, "vhdx", "formats", "vhdx")                                  \
    X(QEMU_VDI, "vdi", "formats", "vdi")                                     \
    X(QEMU_QED, "qed", "formats", "qed")                                     \
    X(QEMU_QCOW, "qcow", "formats", "qcow")                                  \
    X(QEMU_VDPA, "vdpa", "networks", "vhost-vdpa")

#define QEMU_FEATURE_ID(id, ...) id,
typedef enum QemuFeature {
    QEMU_FEATURES(QEMU_FEATURE_ID) _QEMU_FEATURE_MAX
} QemuFeature;

typedef enum KernelFeature {
    KERNEL_VHOST_NET,
    KERNEL_VSOCK,
    KERNEL_IO_URING,
    _KERNEL_FEATURE_MAX,
} KernelFeature;

extern const char *const qemu_feature_names[];
extern const char *const kernel_feature_names[];

/* Zeroed, nothing is known. */
typedef struct QemuFacts {
    uint64_t version; /* as libvirt counts */
    Support features[_QEMU_FEATURE_MAX];
    time_t installed; /* so that an unchanged program is not asked again */
} QemuFacts;

/* Zeroed, nothing is known. */
typedef struct KernelFacts {
    Support features[_KERNEL_FEATURE_MAX];
    uint64_t snp_policy_allowed; /* the bits that an SNP guest's policy may have */
    uint64_t snp_policy_required;
} KernelFacts;

void qemu_facts_read(JsonFile *file, json_t *section, QemuFacts *ret);
void kernel_facts_read(JsonFile *file, json_t *section, KernelFacts *ret);
json_t *qemu_facts_to_json(const QemuFacts *qemu);
json_t *kernel_facts_to_json(const KernelFacts *kernel);

/* Reads the "6.12" or "10.0.13" that begins `text`. Returns what follows it, or NULL. */
const char *version_parse(const char *text, uint64_t *ret);
ShortText version_format(uint64_t version);

/*
 * Runs the emulator without a machine, unless `earlier`, which may be NULL, has the answers of the same one.
 * Under a sysroot nothing is run, and the file EMULATOR.qmp holds the answers.
 */
QemuFacts qemu_probe(const char *sysroot, const char *emulator, const QemuFacts *earlier);
