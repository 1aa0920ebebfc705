/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/domain/qemu-arguments.h"

/* QEMU runs guests on KVM or, in a rehearsal, by emulation. This is what the two do not share. */
typedef struct QemuHypervisor {
    Hypervisor common;
    const char *domain_type, *domain_type_reason;
    void (*add_arguments)(const Target *target, Choice choice, const Domain *domain, StringList *arguments);
    const char *arguments_verb; /* what those do to the protection, for a message */
} QemuHypervisor;

static inline const QemuHypervisor *target_qemu(const Target *target) {
    return (const QemuHypervisor *)target_hypervisor(target);
}

/* What QEMU demands of an L1's CPU. */
extern const char *const l1_cpu_features[];

void kvm_add_arguments(const Target *target, Choice choice, const Domain *domain, StringList *arguments);
/* The QEMU arguments that a guest needs. None, if libvirt can set everything up. */
void qemu_arguments_build(const Target *target, Choice choice, const Domain *domain, StringList *ret);

/* Whether those can express this part of the owner's SNP <launchSecurity>. */
bool snp_properties_carry_attribute(const xmlNode *owner, const xmlAttr *attribute);
bool snp_properties_carry_field(const LaunchSecurity *owner, xmlNode *field);
