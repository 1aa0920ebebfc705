/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/job.h"

typedef struct UndrainOrder {
    /* Runs for each guest, with the outcome of its start. */
    void (*tried)(void *userdata, const JobOrder *guest, int result, const Error *error);
    void (*done)(void *userdata, int result, const Error *error);
    void *userdata;
} UndrainOrder;

/* Lifts the cordon, and starts the guests that drains have stopped, one at a time in order of name. */
int undrain_begin(Core *core, const UndrainOrder *order, Error *error);
void undrain_drop(Core *core);
