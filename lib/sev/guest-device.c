/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/sev/guest-device.h"

#include <fcntl.h>
#include <linux/sev-guest.h>
#include <sys/ioctl.h>

#include "lib/sev/bundle.h"

typedef union Response {
    struct snp_report_resp whole;
    ReportMessage message;
} Response;

static int ask(int fd, unsigned long command, void *request, Response *ret) {
    struct snp_guest_request_ioctl message = {
        .msg_version = 1, .req_data = (uintptr_t)request, .resp_data = (uintptr_t)ret};

    return ioctl(fd, command, &message) < 0 ? -errno : 0;
}

/*
 * After a request that L0 held back for a minute, failed or spoilt, the driver wipes the key that it shares
 * with the firmware, lest an IV be used twice. From then on it answers ENOTTY, and loading it again does not
 * help.
 */
int own_report_fault(int r, Error *error) {
    if (r == -ETIMEDOUT || r == -EIO || r == -EBADMSG || r == -ENOTTY)
        return fault(error, OWN_REPORTS_LOST,
                     "cannot get a report from " GUEST_DEVICE
                     " until L1 reboots, as Linux gave up its key when L0 held "
                     "back or failed a request");
    return fault(error, r, "cannot get a report from " GUEST_DEVICE);
}

int own_report_get(const uint8_t data[static REPORT_DATA_SIZE], OwnReport *ret, Error *error) {
    struct snp_ext_report_req request = {.certs_address = (uintptr_t)ret->certificates,
                                         .certs_len = sizeof(ret->certificates)};
    Response response = {0};

    *ret = (OwnReport){0};
    memcpy(request.data.user_data, data, REPORT_DATA_SIZE);

    _cleanup_close_ int fd = open(GUEST_DEVICE, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return refuse(error, REFUSAL_UNSUPPORTED,
                      "L1 can get no report on itself, as " GUEST_DEVICE
                      " cannot be opened: %s; run 'modprobe sev-guest', and restart nsevd",
                      strerror(errno));

    /* The driver says how much room L0's certificates would need. A tenant can fetch those instead. */
    int r = ask(fd, SNP_GET_EXT_REPORT, &request, &response);
    if (r == -EIO && request.certs_len > sizeof(ret->certificates))
        r = ask(fd, SNP_GET_REPORT, &request.data, &response);
    if (r < 0)
        return own_report_fault(r, error);
    if (read_le32(response.message.status) != 0 || read_le32(response.message.size) != REPORT_SIZE)
        return fault(error, -EPROTO, "the Secure Processor answered with status 0x%x and %u bytes",
                     (unsigned)read_le32(response.message.status),
                     (unsigned)read_le32(response.message.size));
    ret->report = response.message.report;
    return 0;
}
