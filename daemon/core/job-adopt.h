/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/job.h"

/* Adds a request to a stored definition, or removes it. A running guest is not affected. */
/* With NULL options, it removes the request. */
int job_adopt(Core *core, JobOrder *order, const RequestOptions *options, bool change_firmware, Error *error);
/* Changes the request that a stored definition has, to a stronger or a weaker one. */
int job_set_request(Core *core, JobOrder *order, const RequestOptions *options, bool change_firmware,
                    Error *error);
