/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/macro.h"

/* Bytes in a unit, as libvirt's virScaleInteger() has it, or 0. */
uint64_t size_unit_bytes(const char *unit);

/* Reads a size such as "8G" or "1.5 GiB", which must have a unit. Rounds up, and stops at UINT64_MAX. */
bool size_parse_mib(const char *text, uint64_t *ret);
