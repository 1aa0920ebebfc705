/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/facts.h"
#include "lib/host/settings.h"
#include "lib/host/sysroot.h"

/* Where a domain is to run. */
typedef struct Target {
    HostFacts host;
    Settings settings;
    bool withdrawn[_VARIANT_MAX]; /* offered under virtualization, but the firmware has refused it since */
    bool local;    /* it is this machine, so the files that XML names are those that QEMU would load */
    bool rehearse; /* decide as for the host, but leave encryption out */
} Target;

/* The row that launches its guests. */
static inline const Backend *target_backend(const Target *target) {
    return target->rehearse ? target->host.backend->rehearsal : target->host.backend;
}

static inline const Hypervisor *target_hypervisor(const Target *target) {
    return target_backend(target)->hypervisor;
}

static inline bool target_encrypts(const Target *target) {
    return target_hypervisor(target)->encrypts;
}

#define LIBVIRT_VERSION_WITH_SNP 10005000

static inline bool host_needs_snp_arguments(const HostFacts *host) {
    return host->backend->snp_by_arguments ||
           (host->libvirt_version != 0 && host->libvirt_version < LIBVIRT_VERSION_WITH_SNP);
}

/* Whether libvirt's <launchSecurity> sets up the protection. Otherwise QEMU arguments do. */
static inline bool target_uses_launch_security(const Target *target, Choice choice) {
    return target_encrypts(target) && choice.mechanism == MECHANISM_VIRTUALIZATION &&
           !(choice.variant == VARIANT_SNP && host_needs_snp_arguments(&target->host));
}

static inline const char *host_nested_emulator(const HostFacts *host, const Settings *settings) {
    const char *own = host->backend->default_emulator;

    return own && streq(settings->nested_emulator, default_settings.nested_emulator)
               ? own
               : settings->nested_emulator;
}

static inline const char *target_nested_emulator(const Target *target) {
    return host_nested_emulator(&target->host, &target->settings);
}

/* The QEMU that a guest gets unless it names another. */
static inline const char *host_emulator(const HostFacts *host, const Settings *settings,
                                        const char *sysroot) {
    if (host->backend->own_emulator)
        return host_nested_emulator(host, settings);
    for (const char *const *path = distribution_emulators; *path; path++)
        if (sysroot_has(sysroot, *path))
            return *path;
    return distribution_emulators[0];
}

static inline bool target_trusts_emulator(const Target *target, const char *path) {
    for (size_t i = 0; i < target->settings.n_emulators; i++)
        if (streq(path, target->settings.emulators[i]))
            return true;
    return emulator_is_distributions(path) || streq(path, target->settings.nested_emulator) ||
           streq(path, target_nested_emulator(target));
}
