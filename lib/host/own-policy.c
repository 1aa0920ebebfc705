/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/own-policy.h"

#include "lib/host/sysroot.h"
#include "lib/sev/guest-device.h"

int own_policy_read(const char *sysroot, uint64_t *ret, Error *error) {
    OwnReport own;

    if (sysroot) {
        _cleanup_free_ char *recording = sysroot_read(sysroot, "/dev/sev-guest");
        uint64_t failure = lines_number(recording, "errno", 10);

        *ret = lines_number(recording, "policy", 16);
        return failure > INT16_MAX ? 0 : own_report_fault(-(int)failure, error);
    }

    int r = own_report_get((uint8_t[REPORT_DATA_SIZE]){0}, &own, error);
    if (r == 0)
        *ret = REPORT_NUMBER(&own.report, policy);
    return r;
}
