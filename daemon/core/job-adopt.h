/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/job.h"

/* Making an existing domain nsev's, and giving it back. Only its definition changes; a running guest goes on.
 */
/* Without options, it disowns. */
int job_adopt(Core *core, JobOrder *order, const RequestOptions *options, bool change_firmware, Error *error);
