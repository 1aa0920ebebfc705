/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/host/libvirt-query.h"

#include <dlfcn.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/host/sysroot.h"

/* With a cold cache, libvirt first has to probe QEMU. */
#define QUERY_TIMEOUT_SEC 10

/* In /proc/PID/stat, counted from the field after the name. */
#define STAT_FIELDS_BEFORE_START 19

static LibvirtDaemon read_process(const LibvirtDriver *driver, const char *root, const char *pid,
                                  double boot) {
    ShortText path = short_text("/proc/%s/stat", pid);
    _cleanup_free_ char *text = sysroot_read(root, path.text);
    struct stat status;
    const char *title = text ? strchrnul(text, '(') : "";
    const char *name = startswith(title, "(libvirtd) ")                              ? "libvirtd"
                       : startswith(title, short_text("(%s) ", driver->daemon).text) ? driver->daemon
                                                                                     : NULL;

    /* Another user's session daemon is not the host's. */
    if (!name || stat(sysroot_path(root, path.text).text, &status) < 0 ||
        (status.st_uid != 0 && status.st_uid != geteuid()))
        return (LibvirtDaemon){0};

    const char *field = title;
    for (int i = 0; i <= STAT_FIELDS_BEFORE_START && *field; i++)
        field = strchrnul(field + 1, ' ');
    return (LibvirtDaemon){name, boot + strtod(field, NULL) / (double)sysconf(_SC_CLK_TCK),
                           strtol(pid, NULL, 10)};
}

LibvirtDaemon libvirt_find_daemon(const LibvirtDriver *driver, const char *sysroot) {
    _cleanup_(closedirp) DIR *processes = opendir(sysroot_path(sysroot, "/proc").text);
    _cleanup_free_ char *uptime = sysroot_read(sysroot, "/proc/uptime");
    double boot = (double)clock_usec(CLOCK_REALTIME) / 1e6 - (uptime ? strtod(uptime, NULL) : 0);
    LibvirtDaemon oldest = {0};

    /* A child that the daemon has just forked has the same name. */
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        LibvirtDaemon found = read_process(driver, sysroot, entry->d_name, boot);

        if (found.name && (!oldest.name || found.started < oldest.started))
            oldest = found;
    }
    return oldest;
}

/* In memory that is shared with the child process. */
typedef struct Answer {
    bool succeeded;
    unsigned long version;
    char text[MIB]; /* the domain capabilities, or what went wrong */
} Answer;

static void on_error(void *answer, virErrorPtr failure) {
    TEXT_COPY(((Answer *)answer)->text, failure->message ? failure->message : "");
}

/* Linking libvirt would slow the start of every command, and tenants would have to install it. */
static void ask_libvirt(const LibvirtDriver *driver, Answer *answer) {
    const char *uri = getenv("LIBVIRT_DEFAULT_URI");
    void *library = dlopen("libvirt.so.0", RTLD_NOW);

    if (!library) {
        TEXT_COPY(answer->text, dlerror());
        return;
    }
    /* Every libvirt since 1.2.7 has all of these functions. */
    FUNCTION_IN(library, virSetErrorFunc)(answer, on_error);

    /* The default URI may name another machine. A read-only connection cannot get the capabilities. */
    virConnectPtr connection =
        FUNCTION_IN(library, virConnectOpen)(uri && startswith(uri, driver->socket_uri) ? uri : driver->uri);
    if (!connection || FUNCTION_IN(library, virConnectGetLibVersion)(connection, &answer->version) < 0)
        return;

    const char *domcaps = FUNCTION_IN(library, virConnectGetDomainCapabilities)(connection, NULL, "x86_64",
                                                                                driver->machine, NULL, 0);
    answer->succeeded = domcaps && TEXT_COPY(answer->text, domcaps);
    FUNCTION_IN(library, virConnectClose)(connection);
}

static void answer_unmapp(Answer **answer) {
    if (*answer != MAP_FAILED)
        munmap(*answer, sizeof(Answer));
}

/* A libvirt call cannot be cancelled, so a child process makes it, and an alarm kills that. */
int libvirt_query(const LibvirtDriver *driver, char **ret_domcaps, uint64_t *ret_version, Error *error) {
    _cleanup_(answer_unmapp) Answer *answer =
        mmap(NULL, sizeof(Answer), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status = 0;

    /* Connecting would make systemd start it, and with it the guests that are marked for autostart. */
    if (!libvirt_find_daemon(driver, NULL).name)
        return refuse(error, REFUSAL_UNREACHABLE, "neither libvirtd nor %s is running", driver->daemon);

    signal(SIGCHLD, SIG_DFL); /* if it is ignored, the exit status is lost */
    pid_t child = answer == MAP_FAILED ? -1 : fork();
    if (child < 0)
        return fault(error, -errno, "cannot start a process to query libvirt");
    if (child == 0) {
        signal(SIGALRM, SIG_DFL);
        sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
        setenv("LIBVIRT_AUTOSTART", "0", true);
        alarm(QUERY_TIMEOUT_SEC);
        ask_libvirt(driver, answer);
        _exit(EXIT_SUCCESS);
    }
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));

    *ret_version = answer->version;
    if (answer->succeeded)
        return (*ret_domcaps = strdup(answer->text)) ? 0 : -ENOMEM;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        return refuse(error, REFUSAL_UNREACHABLE, "libvirt did not answer within %d s", QUERY_TIMEOUT_SEC);
    return refuse(error, REFUSAL_UNREACHABLE, "the query of libvirt failed (%.200s)", answer->text);
}
