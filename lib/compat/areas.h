/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/compat/check.h"

/* The compatibility checks. Each area of a domain's XML has a file of its own. */

void check_boot(Compat *check);                             /* boot.c */
void check_firmware(Compat *check);                         /* boot.c */
void check_firmware_image(Compat *check);                   /* image.c */
void check_cpu(Compat *check);                              /* machine.c */
void check_memory(Compat *check);                           /* machine.c */
void check_passthrough(Compat *check);                      /* machine.c */
void check_device(Compat *check, xmlNode *device);          /* devices.c */
void check_devices(Compat *check);                          /* devices.c */
void check_host_has_device(Compat *check, xmlNode *device); /* host.c */
void check_host_has_machine(Compat *check);                 /* host.c */
void check_l1(Compat *check);                               /* l1.c */
void check_launch_security(Compat *check);                  /* security.c */
void check_id_block(Compat *check, xmlNode *node);          /* id-block.c */
