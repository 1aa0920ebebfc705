/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/caller.h"
#include "daemon/core/core.h"

/* Decides whose directory and quota apply to an operation on uploads, and drops uploads that were given up.
 */

typedef struct FileJob {
    UploadOperation *operation;
    UploadOrder order;
    Uploads *uploads;
    bool any_in_progress;
} FileJob;

/* In MiB. Unless the rule sets one, root has no limit. */
uint64_t tenant_storage_quota(const Core *core, const char *tenant, bool for_root);

/* Fills in the directory and the quota. An empty `tenant` is the caller's own. */
int file_job_begin(Core *core, const Caller *caller, const char *tenant, FileJob *job, Error *error);
/* For LANE_FILES. */
int file_job_run(FileJob *job, Error *error);
void file_job_end(Core *core, const FileJob *job);

/* The worker must have stopped. */
void tenant_files_close(Core *core);
