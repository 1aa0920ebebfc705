/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The commands that write a file to attach to a bug report. */

#include <sys/utsname.h>
#include <time.h>

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"
#include "cli/common/interrupt.h"
#include "cli/host/selftest.h"
#include "lib/backend/table.h"
#include "lib/host/kernel-log.h"
#include "lib/host/settings.h"
#include "policy/rules.h"

static OPTION(tenant_option, "tenant", "NAME", "Tenant to run the test guests as (default: default)");
static OPTION(kernel_option, "kernel", "FILE", "Kernel to boot (default: the one that this host runs)");
static OPTION(timeout_option, "timeout", "SECONDS", "How long each guest may take to boot (default: 300)");
static OPTION(report_option, "output", "FILE", "Where to write the report (default: nsev-selftest.json)");
static OPTION(bundle_option, "output", "FILE", "Where to write the bundle (default: nsev-support.json)");

/* Describes a host for a bug report. Text that may quote a guest's XML is left out. */

#define EVENTS_KEPT 1000

/* Only these members are sent, so that a new one stays out until it has been reviewed. */
static const char *const guest_members[] = {
    "name",    "uuid",  "tenant",     "state", "mechanism", "variant",  "rule",   "evidence", "confirmed",
    "differs", "debug", "memory_kib", "vcpus", "gpa",       "launches", "effect", NULL};
static const char *const event_members[] = {"sequence", "time_usec", "kind",  "uuid", "name",
                                            "tenant",   "job",       "error", NULL};
/* The details of these events never quote a guest's XML. */
static const char *const plain_events[] = {
    "reserved",           "starting",      "running",  "paused",        "stopping",    "unknown",
    "released",           "job-begun",     "job-done", "not-in-effect", "tcb-changed", "ledger-replaced",
    "ledger-rolled-back", "policy-loaded", NULL};
/* The messages of these checks may quote a file. */
static const char *const quoting_checks[] = {"next-launch", "settings", "policy", NULL};

/* Takes ownership of `part`. If it is NULL, gives only the error's name, as reasons may quote a file. */
static json_t *part_or_failure(json_t *part, int r) {
    return part ? part : json_pack("{s:s}", "unavailable", result_to_error_name(r));
}

/* nsev's and the kernel's versions, the probe, doctor's checks, and the kernel's lines about SEV. */
static json_t *support_describe_host(void) {
    _cleanup_(string_list_done) StringList log = {0};
    json_t *probe = NULL, *doctor = NULL;
    struct utsname system = {0};
    int probed = command_probe(NULL, &probe, NO_REASONS), checked = command_doctor(NULL, &doctor, NO_REASONS);

    FOREACH_ITEM (check, doctor, "checks")
        if (words_contain(quoting_checks, member_text(check, "name")))
            json_object_del(check, "message");
    kernel_log_read(&log);
    uname(&system);
    return json_pack("{s:i, s:s, s:I, s:s, s:o, s:o, s:o}", "format", 1, "version", PACKAGE_VERSION, "time",
                     (json_int_t)time(NULL), "kernel", system.release, "probe",
                     part_or_failure(probe, probed), "doctor", part_or_failure(doctor, checked), "kernel_log",
                     json_from_string_list(&log));
}

static void keep_members(json_t *object, const char *const *members, const char *also) {
    const char *key;
    json_t *value;
    void *next;

    json_object_foreach_safe(object, next, key, value) {
        if (word_lookup(members, key) < 0 && !streq_ptr(key, also))
            json_object_del(object, key);
    }
}

/* The same, plus the settings and the policy, and nsevd's pools, guests and events. */
static json_t *support_bundle(void) {
    json_t *bundle = support_describe_host(), *settings = NULL, *capacity = NULL, *guests = NULL,
           *events = NULL;
    _cleanup_(error_done) Error ignored = {0};
    _cleanup_(policy_done) Policy policy = {0};

    int r = settings_describe(NULL, &settings, &ignored);
    /* The key service's address may hold a password. */
    json_object_del(member_find(settings, "settings", "name", "kds.url"), "value");
    json_build_member(&bundle, "settings", part_or_failure(settings, r));

    r = policy_load(NULL, &policy, &ignored);
    json_build_member(&bundle, "policy", part_or_failure(r == 0 ? policy_to_json(&policy) : NULL, r));

    r = client_call(CALL_QUERY, "Capacity", &capacity, &ignored, "");
    json_object_del(capacity, "cordon_reason");
    json_build_member(&bundle, "capacity", part_or_failure(capacity, r));

    r = client_list_guests(&guests, &ignored);
    uint64_t last = member_number(guests, "sequence");
    FOREACH_ITEM (guest, guests, "guests")
        keep_members(guest, guest_members, NULL);
    json_build_member(&bundle, "guests", part_or_failure(guests, r));

    r = client_call(CALL_QUERY, "Events", &events, &ignored, "t", last - MIN_OF(last, EVENTS_KEPT));
    FOREACH_ITEM (event, events, "events")
        keep_members(event, event_members,
                     words_contain(plain_events, member_text(event, "kind")) ? "details" : NULL);
    json_build_member(&bundle, "events", part_or_failure(events, r));
    return bundle;
}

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
        json_build_item(&guests, guest);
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
    struct utsname system = {0};

    interrupt_catch();
    uname(&system);
    int r = output_check_writable(path, error);
    keep_first(&r, option_get_number(&timeout_option, 1, TIMEOUT_MAX_SEC, &test.timeout_sec, error));
    if (r == 0)
        r = client_call(CALL_QUERY, "Capacity", &capacity, error, "");
    if (r == 0 && !(test.stack = backend_find(member_text(capacity, "stack"))))
        r = refuse(error, REFUSAL_UNSUPPORTED,
                   "nsevd runs on a stack that this nsevctl does not know; upgrade it");
    if (r == 0 && member_count(capacity, "offers") > 0)
        r = selftest_prepare(
            &test, option_or(&kernel_option, short_text("/boot/vmlinuz-%s", system.release).text), error);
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
