/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * The filter's part in saving, dumping and migrating. QEMU refuses those for an encrypted guest. Xen's tools
 * would write its memory, as plain text, to L0's disk or network.
 */

#include <libvirt/virterror.h>

#include "lib/base/paths.h"
#include "libvirt-hooks/filter.h"

/* The steps of a migration that libvirtd takes on the source. They are not in libvirt's headers. */
char *virDomainMigrateBegin3Params(virDomainPtr domain, virTypedParameterPtr params, int nparams,
                                   char **cookieout, int *cookieoutlen, unsigned int flags);
int virDomainMigratePerform3Params(virDomainPtr domain, const char *dconnuri, virTypedParameterPtr params,
                                   int nparams, const char *cookiein, int cookieinlen, char **cookieout,
                                   int *cookieoutlen, unsigned int flags);

static bool may_copy_memory(virDomainPtr domain) {
    _cleanup_(error_done) Error error = {0};

    if (!streq_ptr(virConnectGetType(virDomainGetConnect(domain)), "Xen"))
        return true;

    _cleanup_free_ char *request =
        virDomainGetMetadata(domain, VIR_DOMAIN_METADATA_ELEMENT, NSEV_NAMESPACE, VIR_DOMAIN_AFFECT_CURRENT);
    return !request || filter_report(refuse(&error, REFUSAL_UNSUPPORTED,
                                            "its memory would reach L0 as plain text, so it cannot be saved, "
                                            "dumped or migrated; shut it down instead"),
                                     &error);
}

_exported_ int virDomainSave(virDomainPtr domain, const char *to) {
    return may_copy_memory(domain) ? NEXT(virDomainSave)(domain, to) : -1;
}

_exported_ int virDomainSaveFlags(virDomainPtr domain, const char *to, const char *dxml, unsigned int flags) {
    return may_copy_memory(domain) ? NEXT(virDomainSaveFlags)(domain, to, dxml, flags) : -1;
}

_exported_ int virDomainManagedSave(virDomainPtr dom, unsigned int flags) {
    return may_copy_memory(dom) ? NEXT(virDomainManagedSave)(dom, flags) : -1;
}

_exported_ int virDomainCoreDump(virDomainPtr domain, const char *to, unsigned int flags) {
    return may_copy_memory(domain) ? NEXT(virDomainCoreDump)(domain, to, flags) : -1;
}

_exported_ char *virDomainMigrateBegin3Params(virDomainPtr domain, virTypedParameterPtr params, int nparams,
                                              char **cookieout, int *cookieoutlen, unsigned int flags) {
    return may_copy_memory(domain)
               ? NEXT(virDomainMigrateBegin3Params)(domain, params, nparams, cookieout, cookieoutlen, flags)
               : NULL;
}

_exported_ int virDomainMigratePerform3Params(virDomainPtr domain, const char *dconnuri,
                                              virTypedParameterPtr params, int nparams, const char *cookiein,
                                              int cookieinlen, char **cookieout, int *cookieoutlen,
                                              unsigned int flags) {
    return may_copy_memory(domain)
               ? NEXT(virDomainMigratePerform3Params)(domain, dconnuri, params, nparams, cookiein,
                                                      cookieinlen, cookieout, cookieoutlen, flags)
               : -1;
}
