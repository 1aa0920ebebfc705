/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/backend/qemu/render/defaults.h"
#include "lib/domain/boot-file.h"

/* The state and helpers that all compatibility checks share. */

#define OWN_KEY_SNP (CHOICES_VIRTUALIZATION & CHOICES_SNP)
#define SHARED_KEY_SEV (CHOICES_PASSTHROUGH & CHOICES_WITH_VARIANT(VARIANT_SEV))
#define SHARED_KEY_SNP (CHOICES_PASSTHROUGH & CHOICES_SNP)

typedef struct Compat {
    const Domain *domain;
    xmlNode *root;
    const Target *target;
    Findings *findings;
    DeviceDefaults defaults;
    const xmlNode *live_device; /* messages name it, as hot-plug changes line numbers */
} Compat;

static inline Compat compat_begin(const Domain *domain, const Target *target, Findings *findings) {
    return (Compat){domain, domain->root, target, findings, device_defaults_find(domain, target), NULL};
}

void check_report(Compat *check, bool fatal, ChoiceSet choices, const xmlNode *node, const char *format, ...)
    _printf_(5, 6);

#define reject(check, ...) check_report((check), true, __VA_ARGS__)
#define caution(check, ...) check_report((check), false, __VA_ARGS__)

/* Each area of a domain's XML has a file of its own. */

void check_boot(Compat *check);                            /* boot.c */
void check_firmware(Compat *check);                        /* boot.c */
void check_firmware_image(Compat *check);                  /* boot.c */
void check_kernel_mark(Compat *check, Compatibility *ret); /* kernel-mark.c */
void check_cpu(Compat *check);                             /* machine.c */
void check_memory(Compat *check);                          /* machine.c */
void check_passthrough(Compat *check);                     /* machine.c */
void check_device(Compat *check, xmlNode *device);         /* devices.c */
void check_devices(Compat *check);                         /* devices.c */
void check_host_has_machine(Compat *check);                /* devices.c */
void check_l1(Compat *check);                              /* l1.c */
void check_launch_security(Compat *check);                 /* security.c */
