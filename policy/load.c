/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The only I/O in policy/. */

#include "policy/load.h"

#include "lib/base/file.h"
#include "lib/base/input.h"
#include "lib/base/paths.h"

int policy_load(const char *path, Policy *ret, Error *error) {
    _cleanup_free_ char *text = NULL;

    if (!path && file_is_absent(NSEV_POLICY_PATH))
        return policy_parse("the default policy", default_policy_text, ret, error);
    path = path ? path : NSEV_POLICY_PATH;

    int r = input_read(path, &text, error);
    return r != 0 ? r : policy_parse(input_name(path), text, ret, error);
}
