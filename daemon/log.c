/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/log.h"

#include <stdio.h>

#include "lib/base/text.h"

void log_at(int priority, const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    _cleanup_free_ char *raw = text_formatv(format, arguments);
    va_end(arguments);

    _cleanup_free_ char *line = raw ? text_escape(raw) : NULL;
    if (getenv("JOURNAL_STREAM"))
        fprintf(stderr, "<%d>%s\n", priority, line ? line : format);
    else
        fprintf(stderr, "nsevd: %s\n", line ? line : format);
}

void log_result(int priority, const Error *error, int r, const char *format, ...) {
    _cleanup_free_ char *reasons = error_text(error, r, "; ");
    va_list arguments;

    va_start(arguments, format);
    _cleanup_free_ char *context = text_formatv(format, arguments);
    va_end(arguments);
    log_at(priority, "%s: %s", context ? context : format, reasons ? reasons : "out of memory");
}
