/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For commands that must clean up: turns SIGINT, SIGTERM, SIGHUP and SIGPIPE into a flag. */

void interrupt_catch(void);
bool interrupted(void);

/* Returns 0, or -EINTR once such a signal has arrived. */
int interruptible_sleep(uint64_t usec);
