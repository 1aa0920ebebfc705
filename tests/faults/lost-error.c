/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Preloaded into nsevd, this takes QEMU's words out of a failed start, as happens if virtlogd lags. */

#include <dlfcn.h>
#include <libvirt/libvirt.h>
#include <stddef.h>

int virDomainCreateWithFlags(virDomainPtr domain, unsigned flags) {
    int r =
        ((__typeof__(&virDomainCreateWithFlags))dlsym(RTLD_NEXT, "virDomainCreateWithFlags"))(domain, flags);

    /* It returns -1, and leaves an error of its own. */
    return r < 0 ? virConnectIsAlive(NULL) : r;
}
