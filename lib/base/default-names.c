/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/default-names.h"

#include <errno.h>
#include <fnmatch.h>
#include <locale.h>

#include "lib/base/file.h"
#include "lib/base/paths.h"

bool name_matches(const char *pattern, const char *name) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), own = uselocale(plain);
    bool matches = fnmatch(pattern, name, 0) == 0;

    uselocale(own);
    freelocale(plain);
    return matches;
}

bool default_names_include(const char *name) {
    _cleanup_free_ char *text = NULL;

    /* If nsevd has not run since the host booted, the copy in its state directory says what it last knew. */
    if (file_read_all(NSEV_RUNTIME_DIR "/" DEFAULT_NAMES_FILE, MIB, &text) == -ENOENT)
        file_read_all(NSEV_STATE_DIR "/" DEFAULT_NAMES_FILE, MIB, &text);
    for (char *rest = text, *pattern; (pattern = strsep(&rest, "\n"));)
        if (*pattern && name_matches(pattern, name))
            return true;
    return false;
}
