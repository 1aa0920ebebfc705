/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "firmware/base.h"

/* Loads the kernel, initrd and command line that QEMU was given, and enters the kernel. */
_Noreturn void linux_boot(uint64_t rsdp, uint64_t ghcb_secret);
