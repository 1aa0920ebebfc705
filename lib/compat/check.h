/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/compat/compat.h"

/* What the parts of fitness share. */

#define OWN_KEY_SNP (CHOICES_VIRTUALIZATION & CHOICES_SNP)
#define SHARED_KEY_SEV (CHOICES_PASSTHROUGH & CHOICES_WITH_VARIANT(VARIANT_SEV))
#define SHARED_KEY_SNP (CHOICES_PASSTHROUGH & CHOICES_SNP)

typedef struct Check {
    const Domain *domain;
    xmlNode *root;
    const Target *target;
    Findings *findings;
    const xmlNode *live_device; /* named in place of a line, as hot-plug moves lines */
} Check;

void check_report(Check *check, bool fatal, ChoiceSet choices, const xmlNode *node, const char *format, ...)
    _printf_(5, 6);

#define unfit(check, ...) check_report((check), true, __VA_ARGS__)
#define caution(check, ...) check_report((check), false, __VA_ARGS__)

/* fitness-boot.c */
void check_boot(Check *check);
void check_firmware(Check *check);
/* fitness-devices.c */
void check_device(Check *check, xmlNode *device);
void check_devices(Check *check);
/* fitness-host.c */
void check_host_has_device(Check *check, xmlNode *device);
void check_host_has_machine(Check *check);
/* fitness-id-block.c */
void check_id_block(Check *check, xmlNode *node);
/* fitness-image.c */
void check_firmware_image(Check *check);
/* fitness-l1.c */
void check_l1(Check *check);
/* fitness-machine.c */
void check_cpu(Check *check);
void check_memory(Check *check);
void check_nested_memory(Check *check);
void check_passthrough(Check *check);
/* fitness-security.c */
void check_launch_security(Check *check);
void check_snp_arguments(Check *check);
