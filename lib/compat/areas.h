/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/compat/check.h"

/* The compatibility checks. Each area of a domain's XML has a file of its own. */

void check_boot(Check *check);                             /* boot.c */
void check_firmware(Check *check);                         /* boot.c */
void check_firmware_image(Check *check);                   /* image.c */
void check_cpu(Check *check);                              /* machine.c */
void check_memory(Check *check);                           /* machine.c */
void check_passthrough(Check *check);                      /* machine.c */
void check_device(Check *check, xmlNode *device);          /* devices.c */
void check_devices(Check *check);                          /* devices.c */
void check_host_has_device(Check *check, xmlNode *device); /* host.c */
void check_host_has_machine(Check *check);                 /* host.c */
void check_l1(Check *check);                               /* l1.c */
void check_launch_security(Check *check);                  /* security.c */
void check_id_block(Check *check, xmlNode *node);          /* id-block.c */
