/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The commands that write a file to attach to a bug report. */

#include <sys/utsname.h>

#include "cli/common/client.h"
#include "cli/common/describe.h"
#include "cli/common/interrupt.h"
#include "cli/host/commands.h"
#include "cli/host/selftest.h"
#include "cli/host/support.h"

static OPTION(tenant_option, "tenant", "NAME", "Tenant to run the test guests as (default: default)");
static OPTION(kernel_option, "kernel", "FILE", "Kernel to boot (default: the one that this host runs)");
static OPTION(timeout_option, "timeout", "SECONDS", "How long each guest may take to boot (default: 300)");
static OPTION(report_option, "output", "FILE", "Where to write the report (default: nsev-selftest.json)");
static OPTION(bundle_option, "output", "FILE", "Where to write the bundle (default: nsev-support.json)");

static int write_report(json_t *report, const char *path, json_t *result, Error *error) {
    _cleanup_free_ char *json = json_dumps(report, JSON_INDENT(2)),
                        *text = json ? text_format("%s\n", json) : NULL, *shown = text_escape(path);

    int r = text ? output_write(path, text, error) : -ENOMEM;
    return r == 0 && json_object_set_new(result, "file", json_string(shown)) < 0 ? -ENOMEM : r;
}

static int command_support_bundle(_unused_ char **operands, json_t **ret, Error *error) {
    _cleanup_json_ json_t *bundle = support_bundle(), *result = json_object();

    int r = write_report(bundle, option_or(&bundle_option, "nsev-support.json"), result, error);
    if (r == 0)
        *ret = TAKE_PTR(result);
    return r;
}

static void print_support_bundle(json_t *result) {
    printf("Wrote %s. It names guests and tenants, and holds no XML, command line or key.\n",
           member_text(result, "file"));
}

static int prepare_selftest(Selftest *test, Error *error) {
    struct utsname system = {0};
    char own[128];

    uname(&system);
    snprintf(own, sizeof(own), "/boot/vmlinuz-%s", system.release);

    int r = option_get_number(&timeout_option, 1, TIMEOUT_MAX_SEC, &test->timeout_sec, error);
    return r != 0 ? r : selftest_prepare(test, option_or(&kernel_option, own), error);
}

static int test_each_offer(const Selftest *test, json_t *capacity, json_t **ret) {
    _cleanup_json_ json_t *guests = json_array();
    bool passed = member_count(capacity, "offers") > 0;

    FOREACH_CHOICE (choice) {
        if (!capacity_offers(capacity, *choice))
            continue;
        if (isatty(STDERR_FILENO))
            fprintf(stderr, "booting a guest with %s %s\n", variant_names[choice->variant],
                    mechanism_names[choice->mechanism]);

        json_t *guest = selftest_run(test, *choice);
        passed &= member_is_true(guest, "passed");
        if (json_array_append_new(guests, guest) < 0)
            return -ENOMEM;
        if (interrupted())
            return -EINTR;
    }
    *ret =
        json_pack("{s:b, s:O, s:O, s:O, s:O}", "passed", passed, "emulated",
                  json_object_get(capacity, "emulated"), "rehearsal", json_object_get(capacity, "rehearsal"),
                  "guests", guests, "unavailable", json_object_get(capacity, "unavailable"));
    return *ret ? 0 : -ENOMEM;
}

static int command_selftest(_unused_ char **operands, json_t **ret, Error *error) {
    _cleanup_(selftest_done) Selftest test = {.tenant = tenant_option.value, .timeout_sec = 300};
    const char *path = option_or(&report_option, "nsev-selftest.json");
    _cleanup_json_ json_t *capacity = NULL, *report = NULL;

    interrupt_catch();

    int r = output_check_writable(path, error);
    if (r == 0)
        r = client_call(CALL_QUERY, "Capacity", &capacity, error, "");
    if (r == 0 && member_count(capacity, "offers") > 0)
        r = prepare_selftest(&test, error);
    if (r == 0)
        r = test_each_offer(&test, capacity, ret);
    if (r != 0)
        return r;

    report = support_describe_host();
    r = json_object_update(report, *ret) < 0 ? -ENOMEM : write_report(report, path, *ret, error);
    if (r != 0 || member_is_true(*ret, "passed"))
        return r;
    if (member_count(*ret, "guests") == 0)
        return refuse(error, REFUSAL_UNSUPPORTED, "this host offers nothing to test; see 'nsevctl doctor'");
    if (member_is_true(*ret, "rehearsal"))
        return refuse(
            error, REFUSAL_UNSUPPORTED,
            "nsevd is rehearsing and encrypts nothing, so no guest can pass; run it without --rehearse, on a host with SEV");
    return refuse(error, REFUSAL_UNSUPPORTED, "not every guest passed; see 'nsevctl doctor'");
}

static void print_selftest(json_t *result) {
    FOREACH_ITEM (guest, result, "guests") {
        bool passed = member_is_true(guest, "passed");

        printf("%s%s%s  %s %s\n", style(stdout, passed ? STYLE_GOOD : STYLE_BAD), passed ? "PASS" : "FAIL",
               style(stdout, STYLE_PLAIN), member_text(guest, "variant"), member_text(guest, "mechanism"));
        print_lines(stdout, STYLE_PLAIN, "      ", guest, "failures");
    }
    if (member_is_true(result, "emulated"))
        puts("This machine is emulated, so the result says nothing about SEV hardware.");
    if (json_object_get(result, "file"))
        printf("The report is in %s. It holds no secret, so you can attach it to a bug report.\n",
               member_text(result, "file"));
}

const Command diagnostics_commands[] = {
    {"selftest", NULL, "Boot a tiny guest of each kind that this host offers",
     OPTION_LIST(&tenant_option, &kernel_option, &timeout_option, &report_option), command_selftest,
     print_selftest},
    {"support-bundle", NULL, "Save this host's state, without secrets, to a file",
     OPTION_LIST(&bundle_option), command_support_bundle, print_support_bundle},
    {0},
};
