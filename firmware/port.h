/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "firmware/base.h"

/* In bytes. */
typedef enum PortWidth {
    PORT_8 = 1,
    PORT_32 = 4,
} PortWidth;

/* Under SEV-ES and SEV-SNP, call this before any I/O. */
void port_use_ghcb(uint64_t secret);

uint32_t port_read(uint16_t port, PortWidth width);
void port_write(uint16_t port, PortWidth width, uint32_t value);
