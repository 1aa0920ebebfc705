/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "firmware/base.h"

#define FW_CFG_NAME_SIZE 56

/* An item that is absent has size 0. */
typedef struct FwCfgItem {
    uint16_t key;
    uint32_t size;
} FwCfgItem;

void fw_cfg_init(void);

FwCfgItem fw_cfg_file(const char *name);
FwCfgItem fw_cfg_initrd(void);
/* Its size counts the final NUL. */
FwCfgItem fw_cfg_command_line(void);

/* Past the item's end, it reads zeroes. */
void fw_cfg_read(FwCfgItem item, uint32_t offset, void *buffer, uint32_t size);
void fw_cfg_write(FwCfgItem item, uint32_t offset, const void *buffer, uint32_t size);
