/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "firmware/base.h"

/* The firmware's own memory, which Linux leaves alone: the image, a heap, and QEMU's boot page tables. */
#define AREA_SIZE (2 * MIB)

uint64_t area_start(void);

/* Returns zeroed memory that is never freed. The alignment is a power of two. */
void *area_allocate(uint64_t size, uint64_t alignment);
