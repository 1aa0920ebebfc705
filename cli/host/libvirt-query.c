/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Runs virsh, because linking libvirt would slow every command down, and a call into it cannot be cut short.
 */

#include "cli/host/libvirt-query.h"

#include <stdio.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/input.h"
#include "lib/base/program.h"
#include "lib/base/text.h"
#include "lib/host/sysroot.h"

/* With a cold cache, libvirt first has to probe QEMU. */
#define QUERY_TIMEOUT_SEC 10

/* In /proc/PID/stat, counted from the field after the name. */
#define STAT_FIELDS_BEFORE_START 19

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
    return (LibvirtDaemon){name, boot + strtod(field, NULL) / (double)sysconf(_SC_CLK_TCK),
                           strtol(pid, NULL, 10)};
}

LibvirtDaemon libvirt_find_daemon(const char *sysroot) {
    _cleanup_(closedirp) DIR *processes = opendir(sysroot_path(sysroot, "/proc").text);
    _cleanup_free_ char *uptime = sysroot_read(sysroot, "/proc/uptime");
    double boot = (double)clock_usec(CLOCK_REALTIME) / 1e6 - (uptime ? strtod(uptime, NULL) : 0);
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

static int run_virsh(ProgramResult *ret, Error *error) {
    /* Neither command changes anything, but libvirt refuses the second on a read-only connection. */
    const char *const argv[] = {"env",
                                "LC_ALL=C",
                                "LIBVIRT_AUTOSTART=0",
                                "virsh",
                                "--connect",
                                local_uri(),
                                "version --daemon; domcapabilities --arch x86_64 --machine q35",
                                NULL};

    int r = program_run(argv, QUERY_TIMEOUT_SEC, ret, error);
    if (r == REFUSAL_BUSY)
        return refuse(error, REFUSAL_UNREACHABLE, "libvirt did not answer within %d s", QUERY_TIMEOUT_SEC);
    return r;
}

int libvirt_query(char **ret_domcaps, uint64_t *ret_version, Error *error) {
    static const char closing[] = "</domainCapabilities>";
    _cleanup_(program_result_done) ProgramResult virsh = {0};

    /* Connecting would have systemd start it, and with it the guests that are marked for autostart. */
    if (!libvirt_find_daemon(NULL).name)
        return refuse(error, REFUSAL_UNREACHABLE, "neither libvirtd nor virtqemud is running");

    int r = run_virsh(&virsh, error);
    const char *output = virsh.output;
    if (r != 0 || !output)
        return r;

    const char *version = lines_find(output, "Running against daemon");
    if (version)
        libvirt_version_parse(version, ret_version);

    const char *start = strstr(output, "<domainCapabilities>"), *end = start ? strstr(start, closing) : NULL;
    if (!end)
        return refuse(error, REFUSAL_UNREACHABLE, "virsh failed (%.200s)", program_last_line(&virsh));
    *ret_domcaps = strndup(start, (size_t)(end - start) + strlen(closing));
    return *ret_domcaps ? 0 : -ENOMEM;
}
