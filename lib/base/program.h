/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/error.h"

/* Runs another program to its end, with no input and no terminal, so that it can ask for no password. */

typedef struct ProgramResult {
    char *output; /* both of its streams */
    int status;   /* its exit code, or 128 plus its signal */
    uint64_t usec;
} ProgramResult;

void program_result_done(ProgramResult *result);

/* After `timeout_sec` it is killed with all its children, which gives REFUSAL_BUSY and no reason. */
int program_run(const char *const *argv, uint64_t timeout_sec, ProgramResult *ret, Error *error);

/* The last line of its output, which is trimmed for that. */
const char *program_last_line(ProgramResult *result);
