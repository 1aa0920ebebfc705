/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Writes one line to the first serial port, and halts for good. The format knows only %s, and %lu. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
