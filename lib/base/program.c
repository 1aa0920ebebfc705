/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/program.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

/* Of more than this, the end is kept. */
#define OUTPUT_KEPT (10 * (off_t)MIB)

void program_result_done(ProgramResult *result) {
    free(result->output);
    *result = (ProgramResult){0};
}

static int spawn(const char *const *argv, int output, pid_t *ret) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);

    int r = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    keep_first(&r, posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO));
    keep_first(&r, posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO));
    keep_first(&r, posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0));
    if (r == 0)
        r = posix_spawnp(ret, argv[0], &actions, &attributes, (char *const *)argv, environ);

    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -r;
}

/* A signal that the caller handles ends the wait as the deadline does, with -EINTR. */
static int await_end(pid_t pid, uint64_t deadline_usec, int *ret_status) {
    _cleanup_close_ int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    int r = 0;

    while (r == 0 && waitpid(pid, ret_status, WNOHANG) == 0)
        if (clock_usec(CLOCK_MONOTONIC) > deadline_usec)
            r = REFUSAL_BUSY;
        else if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 1000) < 0)
            r = -EINTR;
    if (r != 0) {
        kill(-pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
    return r;
}

int program_run(const char *const *argv, uint64_t timeout_sec, ProgramResult *ret, Error *error) {
    _cleanup_close_ int output = memfd_create("output", MFD_CLOEXEC);
    uint64_t start = clock_usec(CLOCK_MONOTONIC);
    int status = 0;
    pid_t pid = 0;
    size_t size;

    if (output < 0)
        return fault(error, -errno, "cannot make a file for the output of %s", argv[0]);

    /* Whoever started us may have it ignored, and the kernel would then throw the status away. */
    signal(SIGCHLD, SIG_DFL);

    int r = spawn(argv, output, &pid);
    if (r < 0)
        return fault(error, r, "cannot run %s", argv[0]);
    r = await_end(pid, start + timeout_sec * USEC_PER_SEC, &status);
    if (r != 0)
        return r;
    ret->usec = clock_usec(CLOCK_MONOTONIC) - start;
    ret->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);

    off_t end = lseek(output, 0, SEEK_END);
    r = lseek(output, MAX_OF(end - OUTPUT_KEPT, 0), SEEK_SET) < 0
            ? -errno
            : fd_read_all(output, 2 * OUTPUT_KEPT, &ret->output, &size);
    return r < 0 ? fault(error, r, "cannot read the output of %s", argv[0]) : 0;
}

const char *program_last_line(ProgramResult *result) {
    const char *last = strrchr(text_trim(result->output), '\n');

    return last ? last + 1 : result->output;
}
