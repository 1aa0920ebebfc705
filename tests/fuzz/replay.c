/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Runs a fuzz target on its corpus, with any compiler: fuzz-NAME reads corpus/NAME, or the files it is given.
 */

#include <fcntl.h>
#include <glob.h>

#include "lib/base/file.h"
#include "lib/base/input.h"
#include "tests/fuzz/fuzz.h"

static void replay(char **paths) {
    for (; *paths; paths++) {
        _cleanup_close_ int fd = open(*paths, O_RDONLY | O_CLOEXEC);
        _cleanup_free_ char *bytes = NULL;
        size_t size = 0;

        fprintf(stderr, "%s\n", *paths);
        ensure(fd >= 0 && fd_read_all(fd, INPUT_SIZE_MAX, &bytes, &size) == 0);
        LLVMFuzzerTestOneInput((const uint8_t *)bytes, size);
    }
}

int main(int argc, char **argv) {
    const char *source = getenv("NSEV_SOURCE"), *name = startswith(program_invocation_short_name, "fuzz-");
    _cleanup_(globfree) glob_t corpus = {0};

    if (argc > 1) {
        replay(argv + 1);
        return 0;
    }
    ensure(name);

    _cleanup_free_ char *pattern = text_format("%s/tests/fuzz/corpus/%s/*", source ? source : ".", name);
    ensure(pattern && glob(pattern, 0, NULL, &corpus) == 0);
    replay(corpus.gl_pathv);
    return 0;
}
