/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Preloaded into a libvirtd that may not raise limits, as in the sandbox, this tells it that it has. */

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* libvirt would pass it on to the hook, whose sanitizer wants to be the first library. */
__attribute__((constructor)) static void stay_in_libvirtd(void) {
    unsetenv("LD_PRELOAD");
}

int prlimit64(pid_t pid, enum __rlimit_resource resource, const struct rlimit64 *new_limit,
              struct rlimit64 *old_limit) {
    return (int)syscall(SYS_prlimit64, pid, resource, resource == RLIMIT_MEMLOCK ? NULL : new_limit,
                        old_limit);
}
