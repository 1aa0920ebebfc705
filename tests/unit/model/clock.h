/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Time that passes only when it is told to. The linker puts these in place of libc's clock and libev's
 * timers. */

uint64_t model_now_usec(void);
/* Runs the timer that is due first, unless that is more than `seconds` away. Returns whether it did. */
bool model_run_next_timer(double seconds);
void model_forget_timers(void);
