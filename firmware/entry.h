/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "firmware/base.h"

/* The page that the other CPUs watch, in the format of ACPI's multiprocessor wakeup mailbox. */
extern uint8_t wakeup_mailbox[PAGE_SIZE];

/* Runs on the boot CPU alone. */
_Noreturn void firmware_main(uint64_t cbit_mask, bool encrypted_state, uint64_t ghcb_secret);
