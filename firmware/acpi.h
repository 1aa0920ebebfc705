/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "firmware/base.h"

/* Installs the ACPI tables, and returns the address of the RSDP. */
uint64_t acpi_init(void);
