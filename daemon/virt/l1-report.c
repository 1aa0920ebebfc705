/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/virt/l1-report.h"

#include <fcntl.h>
#include <linux/sev-guest.h>
#include <sys/ioctl.h>

#include "lib/attest/bytes.h"
#include "lib/attest/report.h"

/* Not configfs, which is newer, and where a killed nsevd would leave its request behind. */
#define DEVICE "/dev/sev-guest"
/* The most that Linux takes. */
#define CERTIFICATES_SIZE 16384

/* The firmware's MSG_REPORT_RSP. */
typedef union Response {
    struct snp_report_resp whole;
    struct {
        uint8_t status[4];
        uint8_t size[4];
        uint8_t reserved[24];
        Report report;
    };
} Response;

static int ask(int fd, unsigned long command, void *request, Response *ret) {
    struct snp_guest_request_ioctl message = {
        .msg_version = 1, .req_data = (uintptr_t)request, .resp_data = (uintptr_t)ret};

    return ioctl(fd, command, &message) < 0 ? -errno : 0;
}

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
    uint8_t certificates[CERTIFICATES_SIZE] = {0};
    struct snp_ext_report_req request = {.certs_address = (uintptr_t)certificates,
                                         .certs_len = sizeof(certificates)};
    _cleanup_blob_ Blob data = {0};
    Response response = {0};

    int r = blob_from_hex("report data", call->text, &data, &call->error);
    if (r != 0)
        return r;
    memcpy(request.data.user_data, data.bytes, MIN_OF(data.size, sizeof(request.data.user_data)));

    _cleanup_close_ int fd = open(DEVICE, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return refuse(&call->error, REFUSAL_UNSUPPORTED,
                      "L1 can get no report on itself, as " DEVICE
                      " cannot be opened: %s; run 'modprobe sev-guest', and restart nsevd",
                      strerror(errno));

    /* L0 may have too many certificates, or not know the request for them. A tenant can fetch those. */
    r = ask(fd, SNP_GET_EXT_REPORT, &request, &response);
    bool has_certificates = r == 0 && !bytes_are_zero(certificates, sizeof(certificates));
    if (r < 0 && r != -ETIMEDOUT)
        r = ask(fd, SNP_GET_REPORT, &request.data, &response);
    if (r == -ETIMEDOUT)
        return refuse(&call->error, REFUSAL_BUSY, "L0 is holding back L1's requests for reports; try again");
    if (r < 0)
        return fault(&call->error, r, "cannot get a report from " DEVICE);
    if (read_le32(response.status) != 0 || read_le32(response.size) != REPORT_SIZE)
        return fault(&call->error, -EPROTO, "the Secure Processor answered with status 0x%x and %u bytes",
                     (unsigned)read_le32(response.status), (unsigned)read_le32(response.size));
    return reply_with(call, &response.report, certificates, has_certificates ? sizeof(certificates) : 0);
}
