/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * The filter's part in 'virsh start'. A definition can need rendering again by then: its mechanism has run
 * out of room, or libvirt has edited it. nsevd would see to that, but too late for this launch.
 */

#include "libvirt-hooks/filter.h"

/* Whatever fails here is left to the hook, which vetoes the launch with its reasons. */
static void render_definition(virDomainPtr domain) {
    _cleanup_(error_done) Error ignored = {0};
    _cleanup_free_ char *xml = NULL, *rendered = NULL;

    if (virDomainIsActive(domain) == 0 && definition_has_request(domain) && (xml = definition_read(domain)) &&
        filter_ask(HOOK_START, xml, &rendered, &ignored) == 0 && rendered)
        definition_replace(domain, xml, rendered);
}

_exported_ int virDomainCreate(virDomainPtr domain) {
    render_definition(domain);
    return NEXT(virDomainCreate)(domain);
}

_exported_ int virDomainCreateWithFlags(virDomainPtr domain, unsigned int flags) {
    render_definition(domain);
    return NEXT(virDomainCreateWithFlags)(domain, flags);
}

_exported_ int virDomainCreateWithFiles(virDomainPtr domain, unsigned int nfiles, int *files,
                                        unsigned int flags) {
    render_definition(domain);
    return NEXT(virDomainCreateWithFiles)(domain, nfiles, files, flags);
}
