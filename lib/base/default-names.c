/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/default-names.h"

#include <errno.h>

#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "lib/base/pattern.h"

bool default_names_include(const char *name) {
    _cleanup_free_ char *text = NULL;

    /* If nsevd has not run since the host booted, the copy in its state directory says what it last knew. */
    if (file_read_all(NSEV_RUNTIME_DIR "/" DEFAULT_NAMES_FILE, MIB, &text) == -ENOENT)
        file_read_all(NSEV_STATE_DIR "/" DEFAULT_NAMES_FILE, MIB, &text);
    for (char *rest = text, *pattern; (pattern = strsep(&rest, "\n"));)
        if (*pattern && pattern_matches(pattern, name))
            return true;
    return false;
}
