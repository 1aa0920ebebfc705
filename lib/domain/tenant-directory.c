/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/tenant-directory.h"

void tenant_directory(const Settings *settings, const char *tenant, char ret[static TENANT_DIRECTORY_SIZE]) {
    size_t length = strlen(settings->tenant_images);

    while (length > 0 && settings->tenant_images[length - 1] == '/')
        length--;
    snprintf(ret, TENANT_DIRECTORY_SIZE, "%.*s/%s", (int)length, settings->tenant_images, tenant);
}

bool file_name_is_plain(const char *name) {
    return *name && *name != '.' && text_consists_of(name, ALPHANUMERIC "._@+-");
}

bool file_name_means_qcow2(const char *path) {
    return streq_ptr(strrchr(path, '.'), ".qcow2");
}

bool file_name_means_disk(const char *path) {
    const char *slash = strrchr(path, '/');

    return startswith(slash ? slash + 1 : path, UPLOAD_PREFIX) && streq(strrchr(path, '.'), DISK_SUFFIX);
}
