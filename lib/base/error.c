/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/error.h"

#include "lib/base/text.h"

static const struct {
    const char *name;
    int exit_code;
} refusals[_REFUSAL_MAX] = {
    [REFUSAL_INVALID] = {"org.nsev.Error.Invalid", 2},
    [REFUSAL_CONTRADICTORY] = {"org.nsev.Error.Contradictory", 3},
    [REFUSAL_POLICY] = {"org.nsev.Error.Policy", 3},
    [REFUSAL_UNFIT] = {"org.nsev.Error.Unfit", 3},
    [REFUSAL_UNSUPPORTED] = {"org.nsev.Error.Unsupported", 3},
    [REFUSAL_CAPACITY] = {"org.nsev.Error.Capacity", 4},
    [REFUSAL_QUOTA] = {"org.nsev.Error.Quota", 4},
    [REFUSAL_UNREACHABLE] = {"org.nsev.Error.Unreachable", 6},
    [REFUSAL_NOT_FOUND] = {"org.nsev.Error.NotFound", 7},
    [REFUSAL_CONFLICT] = {"org.nsev.Error.Conflict", 8},
    [REFUSAL_BUSY] = {"org.nsev.Error.Busy", 8},
    [REFUSAL_NOT_AUTHORIZED] = {"org.nsev.Error.NotAuthorized", 9},
    [REFUSAL_CORDONED] = {"org.nsev.Error.Cordoned", 4},
    [REFUSAL_UNVERIFIED] = {"org.nsev.Error.Unverified", 5},
};

void error_done(Error *error) {
    string_list_done(&error->reasons);
}

void error_add(Error *error, const char *format, ...) {
    if (error->discard || error->reasons.count > ERROR_REASONS_MAX)
        return;
    if (error->reasons.count == ERROR_REASONS_MAX)
        string_list_add(&error->reasons, "there are more problems; fix these first");
    else
        string_list_say_text(&error->reasons, TEXT_FORMAT_REST(format));
}

void error_extend(Error *error, const StringList *reasons) {
    if (!error->discard)
        string_list_extend(&error->reasons, reasons);
}

void error_add_errno(Error *error, int r, const char *format, ...) {
    _cleanup_free_ char *context = TEXT_FORMAT_REST(format);
    error_add(error, "%s: %s", context ? context : format, strerror(-r));
}

char *error_text(const Error *error, int r, const char *separator) {
    if (error->reasons.count > 0)
        return string_list_join(&error->reasons, separator);
    return strdup(r < 0 ? strerror(-r) : result_to_error_name(r));
}

const char *result_to_error_name(int r) {
    return r > 0 && r < _REFUSAL_MAX ? refusals[r].name : "org.nsev.Error.Failed";
}

int result_from_error_name(const char *name) {
    for (int r = REFUSAL_INVALID; r < _REFUSAL_MAX; r++)
        if (streq(name, refusals[r].name))
            return r;
    return -EIO;
}

int result_to_exit_code(int r) {
    if (r == 0)
        return 0;
    return r > 0 && r < _REFUSAL_MAX ? refusals[r].exit_code : 1;
}
