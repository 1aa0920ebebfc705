/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For commands that must clean up: SIGINT, SIGTERM, SIGHUP and SIGPIPE then only ask them to stop. */

void interrupt_catch(void);
bool interrupted(void);

/* Gives 0, or -EINTR once such a signal has come. */
int interruptible_sleep(uint64_t usec);
