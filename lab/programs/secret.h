/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdint.h>

/*
 * A secret is told only with every bit inverted. Telling it, or asking for a search, therefore puts no copy
 * of it where a search would find one.
 */
#define SECRET_WORDS 4
#define PAGE_BYTES 4096
#define PAGE_WORDS (PAGE_BYTES / sizeof(uint64_t))
