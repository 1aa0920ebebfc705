/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "firmware/base.h"

/* The value of CR3, which other CPUs load when they wake. */
extern uint64_t paging_root;

/* Switches to page tables that map every address below `end` to itself, encrypted. */
void paging_init(uint64_t end, uint64_t cbit_mask);
