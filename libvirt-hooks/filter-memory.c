/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * The filter's part in the calls that copy a guest's memory. L1 can read a passthrough guest's, and so would
 * write it as plain text to L0's disk or network. QEMU refuses to save or migrate such a guest, but not to
 * dump it. Xen's tools would do all three.
 */

#include <libgen.h>
#include <sys/stat.h>

#include "lib/base/paths.h"
#include "lib/domain/metadata-edit.h"
#include "lib/host/storage.h"
#include "libvirt-hooks/filter.h"

/* libvirt has QEMU write what a client peeks at to a file below this directory. */
#define QEMU_PRIVATE_DIR "/var/lib/libvirt/qemu"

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

/* `xml_flags` choose the running guest or its definition. A read-only caller is left for libvirt to deny. */
static int shares_key(virDomainPtr domain, unsigned xml_flags, bool *ret, Error *error) {
    if (connection_is_read_only(virDomainGetConnect(domain)))
        return 0;

    _cleanup_free_ char *xml = virDomainGetXMLDesc(domain, xml_flags);
    if (!xml)
        return LIBVIRT_FAILED;
    return strstr(xml, NSEV_NAMESPACE) ? metadata_is_passthrough(xml, ret, error) : 0;
}

/* Where a write to `path` would go. Gives NULL if that cannot be told, as for a link to a missing file. */
static char *resolve_output(const char *path) {
    if (lstat(path, &(struct stat){0}) == 0)
        return realpath(path, NULL);

    _cleanup_free_ char *head = strdup(path), *tail = strdup(path);
    _cleanup_free_ char *directory = head && tail ? realpath(dirname(head), NULL) : NULL;
    return directory ? text_format("%s/%s", directory, basename(tail)) : NULL;
}

/* Sets `ret_path` for a passthrough guest. libvirt has to get that one, as it ignores links before "..". */
static int check_dump(virDomainPtr domain, const char *path, char **ret_path, Error *error) {
    bool passthrough = false;

    int r = shares_key(domain, 0, &passthrough, error);
    if (r != 0 || !passthrough)
        return r;
    if (!(*ret_path = resolve_output(path)))
        return refuse(error, REFUSAL_UNSUPPORTED, "cannot tell where %.200s is: %s; name another file", path,
                      strerror(errno));
    if (storage_of_path(NULL, *ret_path) != STORAGE_ENCRYPTED)
        return refuse(error, REFUSAL_UNSUPPORTED,
                      "nothing shows that %.200s is encrypted, so its memory would reach L0 as plain text; "
                      "dump it to a tmpfs, or to a file system on dm-crypt",
                      *ret_path);
    return 0;
}

static const char *filter_dump(virDomainPtr domain, const char *path, char **ret_owned) {
    _cleanup_(error_done) Error error = {0};

    if (!may_copy_memory(domain) || !filter_report(check_dump(domain, path, ret_owned, &error), &error))
        return NULL;
    return *ret_owned ? *ret_owned : path;
}

_exported_ int virDomainCoreDump(virDomainPtr domain, const char *to, unsigned int flags) {
    _cleanup_free_ char *resolved = NULL;

    to = filter_dump(domain, to, &resolved);
    return to ? NEXT(virDomainCoreDump)(domain, to, flags) : -1;
}

_exported_ int virDomainCoreDumpWithFormat(virDomainPtr domain, const char *to, unsigned int dumpformat,
                                           unsigned int flags) {
    _cleanup_free_ char *resolved = NULL;

    to = filter_dump(domain, to, &resolved);
    return to ? NEXT(virDomainCoreDumpWithFormat)(domain, to, dumpformat, flags) : -1;
}

_exported_ int virDomainMemoryPeek(virDomainPtr dom, unsigned long long start, size_t size, void *buffer,
                                   unsigned int flags) {
    _cleanup_(error_done) Error error = {0};
    bool passthrough = false;

    int r = shares_key(dom, 0, &passthrough, &error);
    if (passthrough && storage_of_path(NULL, QEMU_PRIVATE_DIR) != STORAGE_ENCRYPTED)
        r = refuse(&error, REFUSAL_UNSUPPORTED,
                   "libvirt passes what it reads through a file in " QEMU_PRIVATE_DIR
                   ", where it would reach L0 as plain text; put that directory on dm-crypt");
    return filter_report(r, &error) ? NEXT(virDomainMemoryPeek)(dom, start, size, buffer, flags) : -1;
}

/* A definition with such an action is vetoed at its next start, but a running guest would just get it. */
_exported_ int virDomainSetLifecycleAction(virDomainPtr domain, unsigned int type, unsigned int action,
                                           unsigned int flags) {
    _cleanup_(error_done) Error error = {0};
    bool dumps = action == VIR_DOMAIN_LIFECYCLE_ACTION_COREDUMP_DESTROY ||
                 action == VIR_DOMAIN_LIFECYCLE_ACTION_COREDUMP_RESTART;
    bool passthrough = false;

    int r = dumps ? shares_key(domain, flags == VIR_DOMAIN_AFFECT_CONFIG ? VIR_DOMAIN_XML_INACTIVE : 0,
                               &passthrough, &error)
                  : 0;
    if (passthrough)
        r = refuse(&error, REFUSAL_UNSUPPORTED,
                   "at a crash its memory would reach L0 as plain text; use preserve, and then 'virsh dump'");
    return filter_report(r, &error) ? NEXT(virDomainSetLifecycleAction)(domain, type, action, flags) : -1;
}
