/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * Preloaded into nsevd, this makes the Nth commit to the ledger, or the Nth request to libvirt, go wrong.
 * $NSEV_FAULTS names a directory with two files:
 *
 *   plan    "ledger|libvirt fail-once|fail-lastingly|kill-before|kill-after N", or empty for no fault
 *   count   grows by a byte at each point of the planned kind
 *
 * The plan is locked for as long as a point lasts, so whoever gets an exclusive lock knows that no fault is
 * still on its way.
 */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libvirt/libvirt-qemu.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>

#include "lib/base/macro.h"

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

typedef struct Point {
    int plan_fd;
    bool fails;
    bool fails_lastingly;
    bool kills_after;
} Point;

static int open_control(const char *name, int flags) {
    const char *directory = getenv("NSEV_FAULTS");
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", directory ? directory : "", name);
    return open(path, flags | O_CLOEXEC);
}

static long count_point(void) {
    _cleanup_close_ int fd = open_control("count", O_WRONLY | O_APPEND);

    if (fd < 0 || write(fd, ".", 1) != 1)
        abort();
    return lseek(fd, 0, SEEK_CUR);
}

static Point point_enter(const char *kind, bool minor) {
    Point point = {.plan_fd = open_control("plan", O_RDONLY)};
    char plan[64] = {0};

    if (point.plan_fd < 0 || flock(point.plan_fd, LOCK_SH) < 0 ||
        read(point.plan_fd, plan, sizeof(plan) - 1) < 0)
        abort();
    if (!startswith(plan, kind) || (minor && !strstr(plan, "fail-once")))
        return point;

    long number = count_point(), chosen = strtol(strrchr(plan, ' '), NULL, 10);
    if (number == chosen && strstr(plan, "kill-before"))
        raise(SIGKILL);
    point.kills_after = number == chosen && strstr(plan, "kill-after");
    point.fails_lastingly = number >= chosen && strstr(plan, "fail-lastingly");
    point.fails = point.fails_lastingly || (number == chosen && strstr(plan, "fail-once"));
    return point;
}

static void point_leave(Point *point) {
    if (point->kills_after)
        raise(SIGKILL);
    closep(&point->plan_fd);
    *point = (Point){.plan_fd = -1};
}

/* A commit lasts from its first write to the log until its sync. Only nsevd's loop makes them. */
static Point commit = {.plan_fd = -1};

static bool is_ledger_log(int fd) {
    char link[64], path[PATH_MAX] = {0};

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, "/ledger.db-wal");
}

/* A lasting failure hits the write. A single one hits the sync, which leaves the commit in doubt. */
ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset) {
    if (is_ledger_log(fd)) {
        if (commit.plan_fd < 0)
            commit = point_enter("ledger", false);
        if (commit.fails_lastingly) {
            point_leave(&commit);
            errno = EIO;
            return -1;
        }
    }
    return REAL(pwrite64)(fd, buf, n, offset);
}

static int sync_file(int fd, int (*real)(int)) {
    if (!is_ledger_log(fd))
        return real(fd);

    int r = commit.fails ? -1 : real(fd);
    point_leave(&commit);
    if (r < 0)
        errno = EIO;
    return r;
}

int fsync(int fd) {
    return sync_file(fd, REAL(fsync));
}

int fdatasync(int fildes) {
    return sync_file(fildes, REAL(fdatasync));
}

/* Callers ask libvirt why a call failed, so it is given an error of its own to tell. */
#define INTERCEPT(minor, type, failure, function, parameters, arguments)    \
    type function parameters {                                              \
        _cleanup_(point_leave) Point point = point_enter("libvirt", minor); \
                                                                            \
        if (!point.fails)                                                   \
            return REAL(function) arguments;                                \
        REAL(virConnectIsAlive)(NULL);                                      \
        return failure;                                                     \
    }

/*
 * A minor call changes nothing and goes with a major one, so dying there is the same as dying at that one. It
 * is a point only for a single failure. The ping is left out: the tests' own questions would count as points.
 */
#define MAJOR(...) INTERCEPT(false, __VA_ARGS__)
#define MINOR(...) INTERCEPT(true, __VA_ARGS__)

/* clang-format off */
MAJOR(virConnectPtr, NULL, virConnectOpen, (const char *name), (name))
MINOR(int, -1, virConnectDomainQemuMonitorEventRegister,
      (virConnectPtr conn, virDomainPtr dom, const char *event, virConnectDomainQemuMonitorEventCallback cb,
       void *opaque, virFreeCallback freecb, unsigned flags), (conn, dom, event, cb, opaque, freecb, flags))
MINOR(int, -1, virConnectDomainEventRegisterAny,
      (virConnectPtr conn, virDomainPtr dom, int eventID, virConnectDomainEventGenericCallback cb, void *opaque,
       virFreeCallback freecb), (conn, dom, eventID, cb, opaque, freecb))
MINOR(int, -1, virConnectRegisterCloseCallback,
      (virConnectPtr conn, virConnectCloseFunc cb, void *opaque, virFreeCallback freecb), (conn, cb, opaque, freecb))
MINOR(int, -1, virConnectSetKeepAlive, (virConnectPtr conn, int interval, unsigned count), (conn, interval, count))
MAJOR(int, -1, virConnectListAllDomains, (virConnectPtr conn, virDomainPtr **domains, unsigned flags),
      (conn, domains, flags))

MINOR(virDomainPtr, NULL, virDomainLookupByUUIDString, (virConnectPtr conn, const char *uuid), (conn, uuid))
MAJOR(int, -1, virDomainGetState, (virDomainPtr domain, int *state, int *reason, unsigned flags),
      (domain, state, reason, flags))
MINOR(int, -1, virDomainIsPersistent, (virDomainPtr dom), (dom))
MINOR(char *, NULL, virDomainGetXMLDesc, (virDomainPtr domain, unsigned flags), (domain, flags))

MAJOR(virDomainPtr, NULL, virDomainDefineXML, (virConnectPtr conn, const char *xml), (conn, xml))
MAJOR(int, -1, virDomainCreateWithFlags, (virDomainPtr domain, unsigned flags), (domain, flags))
INTERCEPT(!strstr(cmd, "identity"), int, -1, virDomainQemuMonitorCommand,
      (virDomainPtr domain, const char *cmd, char **result, unsigned flags), (domain, cmd, result, flags))
MAJOR(int, -1, virDomainResume, (virDomainPtr domain), (domain))
MAJOR(int, -1, virDomainShutdown, (virDomainPtr domain), (domain))
MAJOR(int, -1, virDomainDestroy, (virDomainPtr domain), (domain))
MAJOR(int, -1, virDomainUndefineFlags, (virDomainPtr domain, unsigned flags), (domain, flags))
/* clang-format on */
