/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/guest-device.h"

#include <fcntl.h>
#include <linux/sev-guest.h>
#include <sys/ioctl.h>

#include "lib/attest/bytes.h"
#include "lib/attest/wrapping.h"

/* Not configfs, which is newer, and where a killed nsevd would leave its request behind. */
#define DEVICE "/dev/sev-guest"

typedef union Response {
    struct snp_report_resp whole;
    ReportMessage message;
} Response;

static int ask(int fd, unsigned long command, void *request, Response *ret) {
    struct snp_guest_request_ioctl message = {
        .msg_version = 1, .req_data = (uintptr_t)request, .resp_data = (uintptr_t)ret};

    return ioctl(fd, command, &message) < 0 ? -errno : 0;
}

int own_report_get(const uint8_t data[static REPORT_DATA_SIZE], OwnReport *ret, Error *error) {
    struct snp_ext_report_req request = {.certs_address = (uintptr_t)ret->certificates,
                                         .certs_len = sizeof(ret->certificates)};
    Response response = {0};

    *ret = (OwnReport){0};
    memcpy(request.data.user_data, data, REPORT_DATA_SIZE);

    _cleanup_close_ int fd = open(DEVICE, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return refuse(error, REFUSAL_UNSUPPORTED,
                      "L1 can get no report on itself, as " DEVICE
                      " cannot be opened: %s; run 'modprobe sev-guest', and restart nsevd",
                      strerror(errno));

    /* L0 may have too many certificates, or not know the request for them. A tenant can fetch those. */
    int r = ask(fd, SNP_GET_EXT_REPORT, &request, &response);
    if (r < 0)
        memset(ret->certificates, 0, sizeof(ret->certificates));
    if (r < 0 && r != -ETIMEDOUT)
        r = ask(fd, SNP_GET_REPORT, &request.data, &response);
    if (r == -ETIMEDOUT)
        return refuse(error, REFUSAL_BUSY, "L0 is holding back L1's requests for reports; try again");
    if (r < 0)
        return fault(error, r, "cannot get a report from " DEVICE);
    if (read_le32(response.message.status) != 0 || read_le32(response.message.size) != REPORT_SIZE)
        return fault(error, -EPROTO, "the Secure Processor answered with status 0x%x and %u bytes",
                     (unsigned)read_le32(response.message.status),
                     (unsigned)read_le32(response.message.size));
    ret->report = response.message.report;
    return 0;
}
