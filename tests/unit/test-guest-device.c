/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The faults to inject: the ways in which Linux's sev-guest driver fails when L0 does not answer as it
 * should. */

#include <fcntl.h>
#include <linux/sev-guest.h>
#include <sys/ioctl.h>

#include "lib/base/bytes.h"
#include "lib/sev/bundle.h"
#include "lib/sev/guest-device.h"
#include "tests/unit/testing.h"

static struct {
    int next_errno;
    bool has_many_certificates;
    bool has_key;
    unsigned requests;
} driver;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,performance-no-int-to-ptr): --wrap */
int __wrap_open(const char *path, int flags, ...);
int __wrap_ioctl(int fd, unsigned long command, struct snp_guest_request_ioctl *message);

int __wrap_open(_unused_ const char *path, int flags, ...) {
    return openat(AT_FDCWD, "/dev/null", flags);
}

int __wrap_ioctl(_unused_ int fd, unsigned long command, struct snp_guest_request_ioctl *message) {
    struct snp_ext_report_req *request = (void *)(uintptr_t)message->req_data;
    ReportMessage *response = (void *)(uintptr_t)message->resp_data;

    driver.requests++;
    if (!driver.has_key || driver.next_errno != 0) {
        errno = driver.has_key ? driver.next_errno : ENOTTY;
        driver.has_key = false;
        return -1;
    }
    if (command == SNP_GET_EXT_REPORT && driver.has_many_certificates) {
        request->certs_len *= 2;
        errno = EIO;
        return -1;
    }
    write_le(response->size, sizeof(response->size), REPORT_SIZE);
    memcpy(response->report.report_data, request->data.user_data, REPORT_DATA_SIZE);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,performance-no-int-to-ptr) */

static const uint8_t data[REPORT_DATA_SIZE] = {1, 2, 3};

static void test_too_many_certificates_cost_only_those(_unused_ void **state) {
    _cleanup_(error_done) Error error = {0};
    OwnReport own;

    driver = (__typeof__(driver)){.has_key = true, .has_many_certificates = true};
    assert_int_equal(own_report_get(data, &own, &error), 0);
    assert_memory_equal(own.report.report_data, data, sizeof(data));
}

static void test_any_other_failure_lasts_until_a_reboot(_unused_ void **state) {
    static const int failures[] = {ETIMEDOUT, EIO, EBADMSG};

    for (size_t i = 0; i < ELEMENTSOF(failures); i++) {
        driver = (__typeof__(driver)){.has_key = true, .next_errno = failures[i]};
        for (unsigned round = 1; round <= 2; round++) {
            _cleanup_(error_done) Error error = {0};
            OwnReport own;

            assert_int_equal(own_report_get(data, &own, &error), -ENOKEY);
            assert_non_null(strstr(error.reasons.items[0], "until L1 reboots"));
            assert_int_equal(driver.requests, round);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_too_many_certificates_cost_only_those),
        cmocka_unit_test(test_any_other_failure_lasts_until_a_reboot),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
