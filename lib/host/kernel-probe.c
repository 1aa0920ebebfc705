/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/kernel-probe.h"

#include "lib/host/sysroot.h"
#include "lib/sev/guest-policy.h"

/* The releases that changed KVM's snp_launch_start(). nsevd's unit keeps it from asking /dev/kvm. */
#define LINUX_WITH_SMT_AND_SOCKET_POLICY VERSION_OF(6, 17)
#define LINUX_WITH_FIRMWARES_POLICY VERSION_OF(6, 19)
#define LINUX_WITH_IO_URING_SWITCH VERSION_OF(6, 6)

static void settle_snp_policy(const char *sysroot, const HostReadings *readings, uint64_t version,
                              KernelFacts *kernel) {
    const FirmwareReading *firmware = &readings->firmware;

    kernel->snp_policy_required = SNP_POLICY_SMT | SNP_POLICY_RESERVED_ONE;
    kernel->snp_policy_allowed = SNP_POLICY_ABI | kernel->snp_policy_required | SNP_POLICY_DEBUG;

    if (version >= LINUX_WITH_SMT_AND_SOCKET_POLICY) {
        kernel->snp_policy_allowed |= SNP_POLICY_SINGLE_SOCKET;
        /* Where SMT is on, it is the firmware that refuses a guest which forbids it. */
        if (sysroot_read_number(sysroot, "/sys/devices/system/cpu/smt/active", 10) != 1)
            kernel->snp_policy_required &= ~SNP_POLICY_SMT;
    }
    /* The firmware may lack one of these four, but tells only the kernel. */
    if (version >= LINUX_WITH_FIRMWARES_POLICY)
        kernel->snp_policy_allowed |=
            SNP_POLICY_CXL | SNP_POLICY_AES_256_XTS | SNP_POLICY_NO_RAPL | SNP_POLICY_CIPHERTEXT_HIDING;
    if (version >= LINUX_WITH_FIRMWARES_POLICY &&
        (!firmware->known || VERSION_OF(firmware->api_major, firmware->api_minor) >= VERSION_OF(1, 58)))
        kernel->snp_policy_allowed |= SNP_POLICY_NO_PAGE_SWAP;
}

KernelFacts kernel_probe(const char *sysroot, const HostReadings *readings) {
    _cleanup_free_ char *release = sysroot_read(sysroot, "/proc/sys/kernel/osrelease");
    KernelFacts kernel = {0};
    uint64_t version;

    if (!release || !version_parse(release, &version))
        return kernel;

    /* systemd makes these nodes for a module that is not loaded yet, too. */
    kernel.features[KERNEL_VHOST_NET] = support_if(sysroot_has(sysroot, "/dev/vhost-net"));
    kernel.features[KERNEL_VSOCK] = support_if(sysroot_has(sysroot, "/dev/vhost-vsock"));
    /* At 1, it is left to a group that QEMU's user may be in. */
    if (version >= LINUX_WITH_IO_URING_SWITCH)
        kernel.features[KERNEL_IO_URING] =
            support_if(sysroot_read_number(sysroot, "/proc/sys/kernel/io_uring_disabled", 10) < 2);
    if (readings->kvm.variants[VARIANT_SNP])
        settle_snp_policy(sysroot, readings, version, &kernel);
    return kernel;
}
