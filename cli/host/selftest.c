/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/host/selftest.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "cli/common/interrupt.h"
#include "cli/guests/temporary-guest.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

#define BOOT_DIRECTORY "/var/lib/libvirt/boot"
#define CONSOLE_DIRECTORY "/var/log/libvirt/qemu"
#define KERNEL_SIZE_MAX (128 * (off_t)MIB)
#define POLL_USEC (USEC_PER_SEC / 2)
#define CONSOLE_LINES_KEPT 30

/* It needs no initrd: a kernel that waits for its root has started all its CPUs and drivers. */
#define END_OF_BOOT "Waiting for root device"
static const char domain_template[] =
    "<domain type='kvm'><name>%s</name><memory unit='MiB'>256</memory><vcpu>2</vcpu><cpu mode='host-passthrough'/>"
    "<os><type arch='x86_64' machine='q35'>hvm</type><kernel>%s</kernel>"
    "<cmdline>console=ttyS0 root=/dev/vdz rootwait swiotlb=4096 no_timer_check pci=lastbus=0</cmdline></os>"
    "<features><acpi/></features><on_reboot>destroy</on_reboot>"
    "<devices><serial type='null'><log file='%s'/></serial><controller type='usb' model='none'/></devices></domain>";

int selftest_prepare(Selftest *test, const char *kernel, Error *error) {
    _cleanup_close_ int source = open(kernel, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    ssize_t n;

    if (source < 0 || fstat(source, &status) < 0)
        return refuse(error, REFUSAL_INVALID, "cannot read %.200s: %s; name a Linux kernel with --kernel",
                      kernel, strerror(errno));
    if (!S_ISREG(status.st_mode) || status.st_size > KERNEL_SIZE_MAX)
        return refuse(error, REFUSAL_INVALID,
                      "%.200s is not a file of up to 128 MiB; name a Linux kernel with --kernel", kernel);

    char path[] = BOOT_DIRECTORY "/nsev-selftest-XXXXXX";
    mkdir(BOOT_DIRECTORY, 0711);
    mkdir(CONSOLE_DIRECTORY, 0755); /* libvirt makes it at its first launch, but after opening consoles */
    _cleanup_close_ int copy = mkostemp(path, O_CLOEXEC);
    if (copy < 0 && errno == EACCES)
        return refuse(error, REFUSAL_NOT_AUTHORIZED, "cannot write to " BOOT_DIRECTORY "; run this as root");
    if (copy < 0)
        return fault(error, -errno, "cannot write to " BOOT_DIRECTORY);

    TEXT_COPY(test->kernel, path);
    while ((n = sendfile(copy, source, NULL, KERNEL_SIZE_MAX)) > 0)
        ;
    return n < 0 || fchmod(copy, 0644) < 0 ? fault(error, -errno, "cannot copy the kernel to %s", path) : 0;
}

void selftest_done(Selftest *test) {
    if (*test->kernel)
        unlink(test->kernel);
}

static int await_boot(TemporaryGuest *guest, const char *path, uint64_t timeout_sec, char **ret_console,
                      Error *error) {
    uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + timeout_sec * USEC_PER_SEC;
    int r = 0;

    while (r == 0) {
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        size_t size = 0;

        /* Get the state first, so that the console log is complete if the guest has stopped. */
        r = temporary_guest_refresh(guest, error);
        if (r != 0)
            return r;

        free(TAKE_PTR(*ret_console));
        if (fd >= 0 && fd_read_all(fd, 4 * MIB, ret_console, &size) == 0)
            for (char *zero = *ret_console;
                 (zero = memchr(zero, '\0', size - (size_t)(zero - *ret_console)));)
                *zero = ' ';
        if (*ret_console && strstr(*ret_console, END_OF_BOOT))
            return 0;
        if (*ret_console && strstr(*ret_console, "Kernel panic"))
            return refuse(error, REFUSAL_UNSUPPORTED, "its kernel panicked");
        if (!member_is(guest->status, "state", "running"))
            return refuse(error, REFUSAL_UNSUPPORTED,
                          "it stopped before its kernel had booted; see " CONSOLE_DIRECTORY
                          "/%s.log, and dmesg",
                          member_text(guest->status, "name"));
        if (clock_usec(CLOCK_MONOTONIC) > deadline)
            return refuse(error, REFUSAL_UNSUPPORTED, "its kernel did not boot within %" PRIu64 " s",
                          timeout_sec);
        r = interruptible_sleep(POLL_USEC);
    }
    return r;
}

static void check_console(const char *console, Choice choice, Error *failures) {
    static const char *const features[] = {
        [VARIANT_SEV] = "SEV", [VARIANT_ES] = "SEV SEV-ES", [VARIANT_SNP] = "SEV SEV-ES SEV-SNP"};
    /* L1 validates a passthrough guest's pages, whose kernel then acts as under ES. */
    Variant seen =
        choice.mechanism == MECHANISM_PASSTHROUGH ? MIN_OF(choice.variant, VARIANT_ES) : choice.variant;
    const char *line = strstr(console, "Memory Encryption Features active: AMD ");
    const char *rest = line ? startswith(strstr(line, "AMD ") + strlen("AMD "), features[seen]) : NULL;

    if (!rest || startswith(rest, " SEV-"))
        error_add(failures, "its kernel does not say that exactly %s is active", features[seen]);
    if (!strstr(console, "Brought up 1 node, 2 CPUs"))
        error_add(failures, "its kernel did not start both CPUs");
}

static json_t *last_lines(char *console) {
    _cleanup_json_ json_t *lines = json_array();

    for (char *rest = console, *line; (line = strsep(&rest, "\r\n"));) {
        _cleanup_free_ char *text = *line ? text_escape(line) : NULL;

        if (text && json_array_append_new(lines, json_string(text)) == 0 &&
            json_array_size(lines) > CONSOLE_LINES_KEPT)
            json_array_remove(lines, 0);
    }
    return TAKE_PTR(lines);
}

static int launch(const Selftest *test, Choice choice, const char *name, const char *console,
                  TemporaryGuest *guest, Error *error) {
    _cleanup_free_ char *xml = text_format(domain_template, name, test->kernel, console);
    _cleanup_(domain_freep) Domain *domain = NULL;
    RequestOptions request = {{
        [REQUEST_TENANT] = test->tenant,
        [REQUEST_L1] = "trusted",
        [REQUEST_MECHANISM] = mechanism_names[choice.mechanism],
        [REQUEST_VARIANT] = variant_names[choice.variant],
    }};

    int r = xml ? domain_parse_request("the test's domain", xml, &request, &domain, error) : -ENOMEM;
    return r != 0 ? r : temporary_guest_start(guest, domain, error);
}

json_t *selftest_run(const Selftest *test, Choice choice) {
    _cleanup_(error_done) Error failures = {0};
    _cleanup_free_ char *console = NULL;
    ShortText name =
        short_text("nsev-selftest-%s-%s", variant_names[choice.variant], mechanism_names[choice.mechanism]);
    ShortText path = short_text(CONSOLE_DIRECTORY "/%s-console.log", name.text);
    TemporaryGuest guest = {0};

    unlink(path.text);
    int r = launch(test, choice, name.text, path.text, &guest, &failures);
    if (r == 0)
        r = await_boot(&guest, path.text, test->timeout_sec, &console, &failures);
    if (r == 0 && console) {
        check_console(console, choice, &failures);
        r = temporary_guest_reconcile(&guest, &failures);
    }
    if (r == 0)
        r = temporary_guest_check_runtime(&guest, &failures);
    if (r != 0 && failures.reasons.count == 0)
        error_add_errno(&failures, r, "the test was cut short");

    bool passed = r == 0 && failures.reasons.count == 0 && !failures.reasons.failed;
    json_t *result = json_pack(
        "{s:s, s:s, s:b, s:o, s:O*, s:o*}", "mechanism", mechanism_names[choice.mechanism], "variant",
        variant_names[choice.variant], "passed", passed, "failures", json_from_string_list(&failures.reasons),
        "effect", json_object_get(guest.status, "effect"), "console", console ? last_lines(console) : NULL);
    temporary_guest_done(&guest);
    unlink(path.text);
    return result;
}
