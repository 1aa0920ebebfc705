/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/virt/l1-report.h"

#include "lib/base/bytes.h"
#include "lib/sev/guest-device.h"

static int reply_with(VirtCall *call, const Report *report, const uint8_t *certificates, size_t size) {
    _cleanup_free_ char *signed_report = base64_format((const uint8_t *)report, REPORT_SIZE),
                        *table = base64_format(certificates, size);
    _cleanup_json_ json_t *reply =
        table ? json_pack("{s:s, s:s*}", "report", signed_report, "certificates", size > 0 ? table : NULL)
              : NULL;

    call->reply = reply ? json_dumps(reply, JSON_COMPACT) : NULL;
    return call->reply ? 0 : -ENOMEM;
}

int virt_get_l1_report(VirtCall *call) {
    uint8_t report_data[REPORT_DATA_SIZE] = {0};
    _cleanup_blob_ Blob data = {0};
    OwnReport own;

    int r = blob_from_hex("report data", call->text, &data, &call->error);
    if (r != 0)
        return r;
    memcpy(report_data, data.bytes, MIN_OF(data.size, sizeof(report_data)));

    r = own_report_get(report_data, &own, &call->error);
    if (r != 0)
        return r;
    bool has_certificates = !bytes_are_zero(own.certificates, sizeof(own.certificates));
    return reply_with(call, &own.report, own.certificates, has_certificates ? sizeof(own.certificates) : 0);
}
