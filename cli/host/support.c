/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/host/support.h"

#include <sys/utsname.h>

#include "cli/common/client.h"
#include "cli/common/output.h"
#include "cli/host/doctor.h"
#include "cli/host/probe.h"
#include "lib/host/kernel-log.h"
#include "policy/load.h"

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

static json_t *run_command(int (*command)(char **, json_t **, Error *)) {
    _cleanup_(error_done) Error ignored = {0};
    json_t *result = NULL;

    int r = command(NULL, &result, &ignored);
    return part_or_failure(result, r);
}

static json_t *run_doctor(void) {
    json_t *report = run_command(command_doctor);

    FOREACH_ITEM (check, report, "checks")
        if (word_lookup(quoting_checks, member_text(check, "name")) >= 0)
            json_object_del(check, "message");
    return report;
}

static json_t *kernel_lines(void) {
    _cleanup_(string_list_done) StringList lines = {0};

    kernel_log_read(&lines);
    return json_from_string_list(&lines);
}

json_t *support_describe_host(void) {
    struct utsname system = {0};

    uname(&system);
    return json_pack("{s:i, s:s, s:I, s:s, s:o, s:o, s:o}", "format", 1, "version", PACKAGE_VERSION, "time",
                     (json_int_t)time(NULL), "kernel", system.release, "probe", run_command(command_probe),
                     "doctor", run_doctor(), "kernel_log", kernel_lines());
}

/* The key service's address may hold a password. */
static json_t *describe_settings(void) {
    _cleanup_(error_done) Error ignored = {0};
    json_t *result = NULL;

    int r = settings_describe(NULL, &result, &ignored);
    json_object_del(member_find(result, "settings", "name", "kds.url"), "value");
    return part_or_failure(result, r);
}

static json_t *describe_policy(void) {
    _cleanup_(error_done) Error ignored = {0};
    _cleanup_(policy_done) Policy policy = {0};

    int r = policy_load(NULL, &policy, &ignored);
    return part_or_failure(r == 0 ? policy_to_json(&policy) : NULL, r);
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

static json_t *describe_guests(uint64_t *ret_sequence) {
    _cleanup_(error_done) Error ignored = {0};
    json_t *result = NULL;

    int r = client_list_guests(&result, &ignored);
    FOREACH_ITEM (guest, result, "guests")
        keep_members(guest, guest_members, NULL);
    *ret_sequence = member_number(result, "sequence");
    return part_or_failure(result, r);
}

static json_t *describe_events(uint64_t last) {
    _cleanup_(error_done) Error ignored = {0};
    json_t *result = NULL;

    int r = client_call(CALL_QUERY, "Events", &result, &ignored, "t", last - MIN_OF(last, EVENTS_KEPT));
    FOREACH_ITEM (event, result, "events")
        keep_members(event, event_members,
                     word_lookup(plain_events, member_text(event, "kind")) >= 0 ? "details" : NULL);
    return part_or_failure(result, r);
}

static json_t *describe_pools(void) {
    _cleanup_(error_done) Error ignored = {0};
    json_t *result = NULL;

    int r = client_call(CALL_QUERY, "Capacity", &result, &ignored, "");
    json_object_del(result, "cordon_reason");
    return part_or_failure(result, r);
}

json_t *support_bundle(void) {
    _cleanup_json_ json_t *bundle = support_describe_host();
    uint64_t sequence;
    json_t *guests = describe_guests(&sequence);

    json_t *more =
        json_pack("{s:o, s:o, s:o, s:o, s:o}", "settings", describe_settings(), "policy", describe_policy(),
                  "capacity", describe_pools(), "guests", guests, "events", describe_events(sequence));
    return json_object_update_new(bundle, more) < 0 ? NULL : TAKE_PTR(bundle);
}
