/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * The only program in a deployed guest's initrd. It waits until the tenant has attested the guest and sent
 * its key, opens the disks, and starts the image's systemd. It has no shell to fall back to.
 */

#include <fcntl.h>
#include <glob.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "guest/agent.h"
#include "guest/root.h"
#include "lib/base/file.h"

static int mount_kernel_file_systems(Error *error) {
    int r = mount_at("devtmpfs", "/dev", "devtmpfs", MS_NOSUID, NULL, error);

    keep_first(&r, mount_at("proc", "/proc", "proc", 0, NULL, error));
    keep_first(&r, mount_at("sysfs", "/sys", "sysfs", 0, NULL, error));

    /* With no console, the kernel has opened none of the three streams. */
    int fd;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        ;
    closep(&fd);
    return r;
}

/* They are numbered, so that each follows what it needs. Some are for a device or CPU that may be missing. */
static int load_modules(Error *error) {
    _cleanup_(globfree) glob_t modules = {0};

    glob("/modules/*", 0, NULL, &modules);
    for (size_t i = 0; i < modules.gl_pathc; i++) {
        _cleanup_close_ int fd = open(modules.gl_pathv[i], O_RDONLY | O_CLOEXEC);

        if (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != ENODEV)
            return fault(error, -errno, "cannot load %s", modules.gl_pathv[i]);
        unlink(modules.gl_pathv[i]);
    }
    return 0;
}

/* The agent stays in the initrd, and so needs nothing of a disk that may be damaged. */
static int start_agent(Progress *progress, int *ret_grants, Error *error) {
    int ends[2];
    pid_t pid;

    if (pipe2(ends, O_CLOEXEC) < 0 || (pid = fork()) < 0)
        return fault(error, -errno, "cannot start the agent");
    if (pid == 0) {
        progress_fail(progress, agent_run(progress, ends[1], error), error);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    *ret_grants = ends[0];
    return 0;
}

static int await_grant(int grants, Grant *ret, Error *error) {
    for (size_t size = 0; size < sizeof(*ret);) {
        ssize_t n = read(grants, (char *)ret + size, sizeof(*ret) - size);

        if (n <= 0)
            return fault(error, -EPIPE, "the agent has ended");
        size += (size_t)n;
    }
    return 0;
}

static int boot(Progress *progress, Error *error) {
    _cleanup_close_ int grants = -1;
    static Grant grant;

    /* The agent is started even so, to tell the tenant. */
    int r = load_modules(error);
    progress->state = r == 0 ? INIT_LOCKED : INIT_UNLOCKING;
    keep_first(&r, start_agent(progress, &grants, error));
    if (r == 0)
        r = await_grant(grants, &grant, error);
    if (r == 0)
        r = root_enter(&grant, progress, error);
    disk_key_done(&grant.key);
    if (r != 0)
        return r;

    progress->state = INIT_BOOTING;
    execl("/usr/lib/systemd/systemd", "/sbin/init", NULL);
    return fault(error, -errno, "cannot run systemd");
}

int main(void) {
    _cleanup_(error_done) Error error = {0};
    Progress *progress;

    if (getpid() != 1) {
        fputs("nsev-init is the first process of a guest; 'nsevctl image build' puts it in an initrd\n",
              stderr);
        return EXIT_FAILURE;
    }
    if (mount_kernel_file_systems(&error) != 0 || !(progress = progress_new()))
        return EXIT_FAILURE;

    int r = boot(progress, &error);
    progress_find_damage(progress, false, &error);
    progress_fail(progress, r, &error);
    /* If the first process ended, the kernel would stop the agent too. */
    for (;;)
        pause();
}
