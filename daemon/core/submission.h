/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/caller.h"
#include "daemon/core/core.h"

/* Domain XML from a caller. Fill in the first members, and keep this until `done` has run. */
typedef struct Submission {
    const Caller *caller;
    const char *source; /* what messages call it */
    const char *xml;
    const RequestOptions *options;
    bool to_keep; /* it will be stored, so it must be the caller's own, and gets a UUID */
    void (*done)(void *userdata);
    void *userdata;

    Candidate candidate;
    const Target *target;
    Call call;
} Submission;

/* Parses and checks it, on a worker unless that is quick. `done` may run before this returns. */
void submission_read(Core *core, Submission *submission);
