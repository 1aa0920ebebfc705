/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <linux/types.h>

/* An SEV-ES VMSA as the CPU sums it, in words. None of these numbers comes from the code under test. */
#define PAGE_WORDS 512
#define SUMMED_WORDS (0xfc0 / 8)
#define LANES 3
#define FIRMWARE_WORD (0x380 / 8) /* and the next */
#define SPARE_WORD (0x390 / 8)    /* and the next two, one in each lane */

#define CRC32C_POLYNOMIAL 0x82f63b78U

typedef struct Page {
    _Alignas(4096) __u64 words[PAGE_WORDS];
} Page;

/* The kernel's own, which the build takes out of its patch. */
void vmsa_swap(__u64 *vmsa, __u64 *out, __u64 *in);
