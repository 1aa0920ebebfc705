/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/cpu-features.h"

/* What a host's QEMU and kernel can do, of the things that builds and versions differ in. */

#define VERSION_OF(major, minor) ((major) * UINT64_C(1000000) + (minor) * UINT64_C(1000))

typedef enum QemuFeature {
    QEMU_SNP,
    QEMU_PASSTHROUGH,
    QEMU_NESTING,
    QEMU_SPICE,
    QEMU_VNC,
    QEMU_QXL,
    QEMU_VIRTIO_GPU,
    QEMU_USB_REDIRECTION,
    QEMU_USB_HOST,
    QEMU_SMARTCARD,
    QEMU_TPM,
    QEMU_VSOCK,
    QEMU_VIRTIOFS,
    QEMU_9P,
    QEMU_USER_NETWORK,
    QEMU_IO_URING,
    QEMU_RBD,
    QEMU_ISCSI,
    QEMU_GLUSTER,
    QEMU_NFS,
    QEMU_HTTP,
    QEMU_SSH,
    QEMU_VMDK,
    QEMU_VPC,
    QEMU_VHDX,
    QEMU_VDI,
    QEMU_QED,
    QEMU_QCOW,
    QEMU_VDPA,
    _QEMU_FEATURE_MAX,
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
    time_t installed; /* tells a probe whether it has asked this program before */
} QemuFacts;

/* Likewise. */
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

typedef struct VersionText {
    char text[32];
} VersionText;

VersionText version_format(uint64_t version);
