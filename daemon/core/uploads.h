/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <sys/queue.h>

#include "lib/domain/tenant-directory.h"

/*
 * The files that tenants put in their directories. All of this blocks. One thread does it, so that nothing
 * comes between the check of a quota and the allocation.
 *
 * An upload has no name until its last byte is on disk, so neither a client nor nsevd can leave half of one.
 */

#define UPLOAD_NAME_MAX 160

/* Those in progress. A zeroed list is empty. */
typedef LIST_HEAD(Uploads, Upload) Uploads;

typedef struct UploadOrder {
    char directory[TENANT_DIRECTORY_SIZE];
    uint64_t quota_mib; /* or UINT64_MAX */

    const char *name;
    uint64_t size, offset;
    const void *data;
    size_t data_size;

    json_t *result;
} UploadOrder;

typedef int UploadOperation(Uploads *uploads, UploadOrder *order, Error *error);

/* Offset 0 begins an upload, or begins it again. */
UploadOperation uploads_write;
/* Makes a file of zeros. */
UploadOperation uploads_create_blank;
UploadOperation uploads_remove, uploads_list;
/* If the directory does not exist, lists one whose name differs only in case. */
UploadOperation uploads_list_in_any_case;

/* Drops those that have got nothing for that long. Returns whether any is left. */
bool uploads_expire(Uploads *uploads, uint64_t idle_sec);
