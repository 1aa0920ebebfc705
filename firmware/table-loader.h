/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "firmware/base.h"

/*
 * Loads and links QEMU's ACPI tables in the firmware's area, and returns QEMU's RSDP. A 32-bit pointer to a
 * table gets the low half of its address, so the caller has to replace the tables that have one.
 */
const void *table_loader_run(void);

/* Returns what such a pointer was meant to point at. */
const void *table_loader_follow(uint32_t pointer);

/* Sets the byte at `checksum`, which lies among the others, so that all of them add up to 0. */
void table_set_checksum(const void *table, size_t size, uint8_t *checksum);
