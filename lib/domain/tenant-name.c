/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/tenant-name.h"

#include <unicase.h>

#include "lib/base/text.h"

char *tenant_fold(const char *tenant) {
    size_t size;

    /* libunistring reads every invalid byte as U+FFFD, which would make different names equal. */
    if (!text_is_valid(tenant))
        return strdup(tenant);
    return (char *)u8_casefold((const uint8_t *)tenant, strlen(tenant) + 1, NULL, UNINORM_NFC, NULL, &size);
}

bool tenant_equal(const char *a, const char *b) {
    _cleanup_free_ char *key_a = tenant_fold(a), *key_b = tenant_fold(b);

    return key_a && key_b && streq(key_a, key_b);
}
