/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/sysroot.h"

#include "lib/base/file.h"
#include "lib/base/program.h"

/* /proc/cpuinfo, the largest, takes some 2 KiB for each CPU. */
#define KERNEL_FILE_MAX (32 * MIB)

RootedPath sysroot_path(const char *root, const char *path) {
    RootedPath joined;

    if (snprintf(joined.text, sizeof(joined.text), "%s%s", root ? root : "", path) >=
        (int)sizeof(joined.text))
        joined.text[0] = '\0';
    return joined;
}

bool sysroot_has(const char *root, const char *path) {
    return access(sysroot_path(root, path).text, F_OK) == 0;
}

char *sysroot_read(const char *root, const char *path) {
    char *text = NULL;

    return file_read_all(sysroot_path(root, path).text, KERNEL_FILE_MAX, &text) < 0 ? NULL : text_trim(text);
}

bool sysroot_parameter_is_on(const char *root, const char *path) {
    _cleanup_free_ char *text = sysroot_read(root, path);

    return words_contain(WORDS("1", "y", "Y"), text);
}

uint64_t sysroot_read_number(const char *root, const char *path, int base) {
    _cleanup_free_ char *text = sysroot_read(root, path);
    uint64_t number;

    return text && text_to_uint64(text, base, &number) ? number : AMOUNT_UNKNOWN;
}

char *sysroot_run(const char *root, const char *recording, const char *const *argv, uint64_t timeout_sec) {
    _cleanup_(program_result_done) ProgramResult result = {0};

    if (root)
        return sysroot_read(root, recording);
    return program_run(argv, timeout_sec, &result, NO_REASONS) == 0 && result.status == 0
               ? TAKE_PTR(result.output)
               : NULL;
}

const char *lines_find(const char *text, const char *key) {
    for (const char *line = text; line; line = text_next_line(line)) {

        const char *rest = startswith(line, key);
        size_t gap = rest ? strspn(rest, " \t:") : 0;
        if (gap > 0)
            return rest + gap;
    }
    return NULL;
}

bool lines_have_word(const char *text, const char *key, const char *word) {
    const char *rest = lines_find(text, key);
    _cleanup_free_ char *line = rest ? strndup(rest, strcspn(rest, "\n")) : NULL;

    return text_find_word(line, word);
}

uint64_t lines_number(const char *text, const char *key, int base) {
    const char *rest = lines_find(text, key);
    _cleanup_free_ char *word = rest ? strndup(rest, strcspn(rest, WHITESPACE)) : NULL;
    uint64_t number;

    return word && text_to_uint64(word, base, &number) ? number : AMOUNT_UNKNOWN;
}
