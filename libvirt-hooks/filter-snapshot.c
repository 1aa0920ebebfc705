/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The filter's part in 'virsh snapshot-revert', which brings back the definition along with the disks. */

#include "lib/domain/metadata-edit.h"
#include "libvirt-hooks/filter.h"

static int check_revert(virDomainSnapshotPtr snapshot, Error *error) {
    virDomainPtr domain = virDomainSnapshotGetDomain(snapshot);

    if (virDomainIsPersistent(domain) <= 0 || !definition_has_request(domain))
        return 0;

    _cleanup_free_ char *present = virDomainGetXMLDesc(domain, VIR_DOMAIN_XML_INACTIVE);
    _cleanup_free_ char *earlier = present ? virDomainSnapshotGetXMLDesc(snapshot, 0) : NULL;
    return earlier ? metadata_check_revert(present, earlier, error) : LIBVIRT_FAILED;
}

_exported_ int virDomainRevertToSnapshot(virDomainSnapshotPtr snapshot, unsigned int flags) {
    _cleanup_(error_done) Error error = {0};

    int r = flags & VIR_DOMAIN_SNAPSHOT_REVERT_FORCE ? 0 : check_revert(snapshot, &error);
    return filter_report(r, &error) ? NEXT(virDomainRevertToSnapshot)(snapshot, flags) : -1;
}
