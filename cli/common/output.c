/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/output.h"

#include <langinfo.h>
#include <libgen.h>
#include <sys/stat.h>

#include "lib/base/file.h"

const char *style(FILE *stream, Style which) {
    static const char *const sequences[] = {
        [STYLE_PLAIN] = "\033[0m",    [STYLE_HEADING] = "\033[1m", [STYLE_GOOD] = "\033[32m",
        [STYLE_WARNING] = "\033[33m", [STYLE_BAD] = "\033[1;31m",
    };

    if (!isatty(fileno(stream)) || !isempty(getenv("NO_COLOR")) || streq_ptr(getenv("TERM"), "dumb"))
        return "";
    return sequences[which];
}

bool terminal_is_utf8(void) {
    return streq(nl_langinfo(CODESET), "UTF-8");
}

void print_json(json_t *value) {
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
    putchar('\n');
}

int output_check_writable(const char *path, Error *error) {
    _cleanup_free_ char *copy = strdup(path);
    struct stat status;

    if (!copy)
        return -ENOMEM;
    if (!*path || streq(path, "-") || (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        return refuse(error, REFUSAL_INVALID, "\"%.200s\" is not a regular file; name another", path);
    if (access(dirname(copy), W_OK) < 0)
        return refuse(error, REFUSAL_INVALID, "cannot write %.200s: %s; name another file", path,
                      strerror(errno));
    return 0;
}

int output_write(const char *path, const char *text, Error *error) {
    int r = output_check_writable(path, error);

    if (r == 0 && (r = file_replace(path, text)) < 0)
        return fault(error, r, "cannot write %.200s", path);
    return r;
}

void print_line(FILE *stream, Style which, const char *format, ...) {
    _cleanup_free_ char *raw = TEXT_FORMAT_REST(format), *text = text_escape(raw);

    fprintf(stream, "%s%s%s\n", which == STYLE_PLAIN ? "" : style(stream, which),
            text ? text : "out of memory", which == STYLE_PLAIN ? "" : style(stream, STYLE_PLAIN));
}

void print_lines(FILE *stream, Style which, const char *prefix, json_t *result, const char *key) {
    /* Keeps the two streams in order when both go to one pipe. */
    fflush(stdout);
    FOREACH_ITEM (line, result, key) {
        fprintf(stream, "%s%s%s", style(stream, which), prefix, style(stream, STYLE_PLAIN));
        print_line(stream, STYLE_PLAIN, "%s", json_is_string(line) ? json_string_value(line) : "?");
    }
}

void print_warnings(json_t *result) {
    print_lines(stderr, STYLE_WARNING, "warning: ", result, "warnings");
}
