/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <syslog.h>

#include "lib/base/error.h"

/* One line to standard error, whatever the arguments hold. */
void log_at(int priority, const char *format, ...) _printf_(2, 3);
/* The same, followed by the reasons for a result. */
void log_result(int priority, const Error *error, int r, const char *format, ...) _printf_(4, 5);

#define log_info(...) log_at(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_at(LOG_WARNING, __VA_ARGS__)
