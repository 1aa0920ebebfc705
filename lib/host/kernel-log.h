/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/string-list.h"

/* The kernel's messages about SEV, KVM and the Secure Processor, without anything private. */

#define KERNEL_LOG_LINES_MAX 500

/* Cuts `log`, in syslog(2)'s format, into lines. Of too many, those of the boot and the latest are kept. */
void kernel_log_select(char *log, StringList *lines);

/* Adds nothing if the caller may not read the log. */
void kernel_log_read(StringList *lines);
