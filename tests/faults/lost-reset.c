/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Preloaded into nsevd, this makes a reset fail after it has happened, as it may if QEMU exits at once. */

#include <dlfcn.h>
#include <libvirt/libvirt.h>
#include <stddef.h>

int virDomainReset(virDomainPtr domain, unsigned flags) {
    ((__typeof__(&virDomainReset))dlsym(RTLD_NEXT, "virDomainReset"))(domain, flags);
    /* It returns -1, and leaves an error to tell. */
    return virConnectIsAlive(NULL);
}
