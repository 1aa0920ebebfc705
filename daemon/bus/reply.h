/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/operation.h"

/* Answers with `result`, or if `r` is not 0, with the error that it maps to and one reason a line. */
void bus_reply(sd_bus_message *request, int r, json_t *result, const Error *error);
void bus_reply_job(Operation *job);
