/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Runs virsh, because linking libvirt would slow every command down, and a call into it cannot be cut short.
 */

#include "cli/libvirt-query.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "lib/base/file.h"
#include "lib/base/input.h"
#include "lib/base/text.h"
#include "lib/host/sysroot.h"

/* With a cold cache, libvirt first has to probe QEMU. */
#define QUERY_TIMEOUT_SEC 10
#define QUERY_POLL_MS 10

/* In /proc/PID/stat, counted from the field after the name. */
#define STAT_FIELDS_BEFORE_START 19

static double seconds_on(clockid_t clock) {
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static LibvirtDaemon read_process(const char *root, const char *pid, double boot) {
    char path[NAME_MAX + sizeof("/proc//stat")];
    struct stat status;

    snprintf(path, sizeof(path), "/proc/%s/stat", pid);
    _cleanup_free_ char *text = sysroot_read(root, path);
    const char *title = text ? strchrnul(text, '(') : "";
    const char *name = startswith(title, "(libvirtd) ")    ? "libvirtd"
                       : startswith(title, "(virtqemud) ") ? "virtqemud"
                                                           : NULL;

    /* Another user's session daemon is not the host's. */
    if (!name || stat(sysroot_path(root, path).text, &status) < 0 ||
        (status.st_uid != 0 && status.st_uid != geteuid()))
        return (LibvirtDaemon){0};

    const char *field = title;
    for (int i = 0; i <= STAT_FIELDS_BEFORE_START && *field; i++)
        field = strchrnul(field + 1, ' ');
    return (LibvirtDaemon){name, boot + strtod(field, NULL) / (double)sysconf(_SC_CLK_TCK)};
}

LibvirtDaemon libvirt_find_daemon(const char *sysroot) {
    _cleanup_(closedirp) DIR *processes = opendir(sysroot_path(sysroot, "/proc").text);
    _cleanup_free_ char *uptime = sysroot_read(sysroot, "/proc/uptime");
    double boot = seconds_on(CLOCK_REALTIME) - (uptime ? strtod(uptime, NULL) : 0);
    LibvirtDaemon oldest = {0};

    /* A child that the daemon has just forked bears its name too. */
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        LibvirtDaemon found = read_process(sysroot, entry->d_name, boot);

        if (found.name && (!oldest.name || found.started < oldest.started))
            oldest = found;
    }
    return oldest;
}

bool libvirt_version_parse(const char *text, uint64_t *ret) {
    uint64_t version = 0;

    for (int part = 0; part < 3; part++) {
        size_t digits = strspn(text, "0123456789");

        if (digits < 1 || digits > 3 ||
            !(part < 2 ? text[digits] == '.' : !text[digits] || text[digits] == '\n'))
            return false;
        version = version * 1000 + strtoull(text, NULL, 10);
        text += digits + 1;
    }
    *ret = version;
    return true;
}

/* The user's default may name another machine, whose answers would be mixed with this one's. */
static char *local_uri(void) {
    char *uri = getenv("LIBVIRT_DEFAULT_URI");

    return uri && startswith(uri, "qemu+unix:///") ? uri : "qemu:///system";
}

static int spawn_virsh(int output, pid_t *ret) {
    /* Neither command changes anything, but libvirt refuses the second on a read-only connection. */
    char *argv[] = {"env",
                    "LC_ALL=C",
                    "LIBVIRT_AUTOSTART=0",
                    "virsh",
                    "--connect",
                    local_uri(),
                    "version --daemon; domcapabilities --arch x86_64 --machine q35",
                    NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);

    /* Without a terminal, virsh asks for no password. */
    int r = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    keep_first(&r, posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO));
    keep_first(&r, posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO));
    keep_first(&r, posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0));
    if (r == 0)
        r = posix_spawnp(ret, argv[0], &actions, &attributes, argv, environ);

    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -r;
}

static bool ends_in_time(pid_t pid) {
    double deadline = seconds_on(CLOCK_MONOTONIC) + QUERY_TIMEOUT_SEC;

    while (waitpid(pid, NULL, WNOHANG) == 0) {
        if (seconds_on(CLOCK_MONOTONIC) > deadline) {
            kill(pid, SIGKILL);
            waitpid(pid, NULL, 0);
            return false;
        }
        poll(NULL, 0, QUERY_POLL_MS);
    }
    return true;
}

static int run_virsh(char **ret_output, Error *error) {
    _cleanup_close_ int output = memfd_create("virsh", MFD_CLOEXEC);
    pid_t pid = 0;
    size_t size;

    if (output < 0)
        return fault(error, -errno, "cannot make a file for virsh's output");

    int r = spawn_virsh(output, &pid);
    if (r < 0)
        return fault(error, r, "cannot run virsh");
    if (!ends_in_time(pid))
        return refuse(error, REFUSAL_UNREACHABLE, "libvirt did not answer within %d s", QUERY_TIMEOUT_SEC);

    r = lseek(output, 0, SEEK_SET) < 0 ? -errno : fd_read_all(output, INPUT_SIZE_MAX, ret_output, &size);
    return r < 0 ? fault(error, r, "cannot read virsh's output") : 0;
}

int libvirt_query(char **ret_domcaps, uint64_t *ret_version, Error *error) {
    static const char closing[] = "</domainCapabilities>";
    _cleanup_free_ char *output = NULL;

    /* Connecting would have systemd start it, and with it the guests that are marked for autostart. */
    if (!libvirt_find_daemon(NULL).name)
        return refuse(error, REFUSAL_UNREACHABLE, "neither libvirtd nor virtqemud is running");

    int r = run_virsh(&output, error);
    if (r != 0 || !output)
        return r;

    const char *version = lines_find(output, "Running against daemon");
    if (version)
        libvirt_version_parse(version, ret_version);

    const char *start = strstr(output, "<domainCapabilities>"), *end = start ? strstr(start, closing) : NULL;
    if (!end) {
        const char *last = strrchr(text_trim(output), '\n');

        return refuse(error, REFUSAL_UNREACHABLE, "virsh failed (%.200s)", last ? last + 1 : output);
    }
    *ret_domcaps = strndup(start, (size_t)(end - start) + strlen(closing));
    return *ret_domcaps ? 0 : -ENOMEM;
}
