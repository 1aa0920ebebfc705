/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/request.h"
#include "lib/host/settings.h"

/* Where the files are that a caller other than root may use, and how they are named. */

#define TENANT_DIRECTORY_SIZE (SETTINGS_PATH_SIZE + TENANT_SIZE + 1)

/* Keeps uploads apart from root's files in the same directory, which a tenant must not replace. */
#define UPLOAD_PREFIX "upload."
/* nsevd hashes a kernel, and QEMU loads it whole. So a large upload has this name, and serves only as a disk.
 */
#define DISK_SUFFIX ".img"
#define BOOT_FILE_MAX_MIB 256

/* With no final slash. Only a tenant whose name is plain has one. */
void tenant_directory(const Settings *settings, const char *tenant, char ret[static TENANT_DIRECTORY_SIZE]);

/* Letters, digits and ._@+-, with no dot first. */
bool file_name_is_plain(const char *name);
/* Such a file is always opened as qcow2, and any other as raw. */
bool file_name_means_qcow2(const char *path);
bool file_name_means_disk(const char *path);
