/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/host/selftest.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "cli/common/client.h"
#include "cli/common/interrupt.h"
#include "cli/guests/temporary-guest.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

#define BOOT_DIRECTORY "/var/lib/libvirt/boot"
#define CONSOLE_DIRECTORY "/var/log/libvirt/qemu"
#define KERNEL_SIZE_MAX (128 * (off_t)MIB)
#define POLL_USEC (USEC_PER_SEC / 2)
#define CONSOLE_SIZE_MAX (4 * MIB)
#define CONSOLE_LINES_KEPT 30

/* It needs no initrd: a kernel that waits for its root has started all its CPUs and drivers. */
#define END_OF_BOOT "Waiting for root device"
static const char kvm_template[] =
    "<domain type='kvm'><name>%s</name><memory unit='MiB'>256</memory><vcpu>2</vcpu><cpu mode='host-passthrough'/>"
    "<os><type arch='x86_64' machine='q35'>hvm</type><kernel>%s</kernel>"
    "<cmdline>console=ttyS0 root=/dev/vdz rootwait swiotlb=4096 no_timer_check pci=lastbus=0</cmdline></os>"
    "<features><acpi/></features><on_reboot>destroy</on_reboot>"
    "<devices><serial type='null'><log file='%s'/></serial><controller type='usb' model='none'/></devices></domain>";
static const char xen_template[] =
    "<domain type='xen'><name>%s</name><memory unit='MiB'>256</memory><vcpu>2</vcpu>"
    "<os><type arch='x86_64'>xen</type><kernel>%s</kernel><cmdline>console=hvc0 root=/dev/xvdz rootwait</cmdline></os>"
    "<on_reboot>destroy</on_reboot><devices><console type='pty'/></devices></domain>";

/* QEMU writes a console to a log. Xen has only a terminal, which keeps its output until it is read. */
typedef struct BootConsole {
    ShortText log;
    int fd;
    size_t size;
    char *text;
} BootConsole;

static void boot_console_done(BootConsole *console) {
    closep(&console->fd);
    free(console->text);
}

static int read_console(BootConsole *console) {
    if (!console->text && !(console->text = calloc(1, CONSOLE_SIZE_MAX + 1)))
        return -ENOMEM;
    if (console->fd < 0)
        console->fd = open(console->log.text, O_RDONLY | O_CLOEXEC);

    for (ssize_t n;
         (n = read(console->fd, console->text + console->size, CONSOLE_SIZE_MAX - console->size)) > 0;)
        for (; n > 0; n--, console->size++)
            if (console->text[console->size] == '\0')
                console->text[console->size] = ' ';
    return 0;
}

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

static int await_boot(const Selftest *test, TemporaryGuest *guest, BootConsole *console, Error *error) {
    uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + test->timeout_sec * USEC_PER_SEC;
    int r = 0;

    while (r == 0) {
        /* Get the state first, so that the console is complete if the guest has stopped. */
        r = temporary_guest_refresh(guest, error);
        if (r == 0)
            r = read_console(console);
        if (r != 0)
            return r;

        if (strstr(console->text, END_OF_BOOT))
            return 0;
        if (strstr(console->text, "Kernel panic"))
            return refuse(error, REFUSAL_UNSUPPORTED, "its kernel panicked");
        if (!member_is(guest->status, "state", "running"))
            return refuse(
                error, REFUSAL_UNSUPPORTED,
                "it stopped before its kernel had booted; see /var/log/libvirt/%s/%s.log, and dmesg",
                test->stack->hypervisor->driver->name, member_text(guest->status, "name"));
        if (clock_usec(CLOCK_MONOTONIC) > deadline)
            return refuse(error, REFUSAL_UNSUPPORTED, "its kernel did not boot within %" PRIu64 " s",
                          test->timeout_sec);
        r = interruptible_sleep(POLL_USEC);
    }
    return r;
}

static void check_console(const Selftest *test, const char *console, Choice choice, Error *failures) {
    static const char *const features[] = {
        [VARIANT_SEV] = "SEV", [VARIANT_ES] = "SEV SEV-ES", [VARIANT_SNP] = "SEV SEV-ES SEV-SNP"};
    /* L1 validates a passthrough guest's pages, whose kernel then acts as under ES. Xen also takes its #VC.
     */
    Variant seen = test->stack->paravirtual                    ? VARIANT_SEV
                   : choice.mechanism == MECHANISM_PASSTHROUGH ? MIN_OF(choice.variant, VARIANT_ES)
                                                               : choice.variant;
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

static int launch(const Selftest *test, Choice choice, const char *name, BootConsole *console,
                  TemporaryGuest *guest, Error *error) {
    _cleanup_free_ char *xml = test->stack->paravirtual
                                   ? text_format(xen_template, name, test->kernel)
                                   : text_format(kvm_template, name, test->kernel, console->log.text);
    _cleanup_(domain_freep) Domain *domain = NULL;
    RequestOptions request = {{
        [REQUEST_TENANT] = test->tenant,
        [REQUEST_L1] = "trusted",
        [REQUEST_MECHANISM] = mechanism_names[choice.mechanism],
        [REQUEST_VARIANT] = variant_names[choice.variant],
    }};

    int r = xml ? domain_parse_request("the test's domain", xml, &request, &domain, error) : -ENOMEM;
    if (r == 0)
        r = temporary_guest_start(guest, domain, error);
    return r != 0 || !test->stack->paravirtual ? r
                                               : client_open_console(guest->uuid.text, &console->fd, error);
}

json_t *selftest_run(const Selftest *test, Choice choice) {
    _cleanup_(error_done) Error failures = {0};
    ShortText name =
        short_text("nsev-selftest-%s-%s", variant_names[choice.variant], mechanism_names[choice.mechanism]);
    _cleanup_(boot_console_done)
        BootConsole console = {short_text(CONSOLE_DIRECTORY "/%s-console.log", name.text), .fd = -1};
    TemporaryGuest guest = {0};

    unlink(console.log.text);
    int r = launch(test, choice, name.text, &console, &guest, &failures);
    if (r == 0)
        r = await_boot(test, &guest, &console, &failures);
    if (r == 0 && console.text) {
        check_console(test, console.text, choice, &failures);
        r = temporary_guest_reconcile(&guest, &failures);
    }
    if (r == 0)
        r = temporary_guest_check_runtime(&guest, &failures);
    if (r != 0 && failures.reasons.count == 0)
        error_add_errno(&failures, r, "the test was cut short");

    bool passed = r == 0 && failures.reasons.count == 0 && !failures.reasons.failed;
    json_t *result =
        json_pack("{s:s, s:s, s:b, s:o, s:O*, s:o*}", "mechanism", mechanism_names[choice.mechanism],
                  "variant", variant_names[choice.variant], "passed", passed, "failures",
                  json_from_string_list(&failures.reasons), "effect", json_object_get(guest.status, "effect"),
                  "console", console.size > 0 ? last_lines(console.text) : NULL);
    temporary_guest_done(&guest);
    unlink(console.log.text);
    return result;
}
