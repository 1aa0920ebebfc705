/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/host/doctor-report.h"
#include "lib/domain/runtime-check.h"

static void say_differences(json_t *guest, StringList *lines) {
    size_t before = lines->count;

    FOREACH_ITEM (row, guest, "effect")
        if (effect_row_is(row, EFFECT_DIFFERS))
            string_list_say(lines, "%s asked for %s %s, but got %s", member_text(guest, "name"),
                            member_text(row, "name"), member_text(row, "asked"),
                            member_text(row, "reported"));
    if (lines->count == before)
        string_list_say(lines, "%s runs without its protection", member_text(guest, "name"));
}

/* nsevd queries the guests in rounds, so allow for a round that is still running. */
static bool is_check_overdue(const Doctor *doctor, json_t *guest) {
    return (member_is(guest, "state", "running") || member_is(guest, "state", "paused")) &&
           (!json_object_get(guest, "effect") ||
            member_number(guest, "effect_age_sec") > 2 * doctor->settings.observe_every_sec);
}

static void check_runtime(Doctor *doctor, json_t *listing) {
    _cleanup_(string_list_done) StringList differences = {0}, overdue = {0};

    FOREACH_ITEM (guest, listing, "guests")
        if (member_is_true(guest, "differs"))
            say_differences(guest, &differences);
        else if (is_check_overdue(doctor, guest))
            string_list_say(&overdue, "the hypervisor has not reported the protection of %s recently",
                            member_text(guest, "name"));
    if (differences.count > 0)
        doctor_report_reasons(doctor, "in-effect", OUTCOME_FAIL,
                              "see 'nsevctl show GUEST', fix the cause, and start the guest again",
                              &differences);
    else if (overdue.count > 0)
        doctor_report_reasons(doctor, "in-effect", OUTCOME_WARN,
                              "run 'nsevctl reconcile'; if this persists, the hypervisor or libvirt is hung",
                              &overdue);
    else
        doctor_pass(doctor, "in-effect", "every running guest has what it asked for");
}

/* A reservation or a transient guest has no next launch. */
static int preflight(json_t *guest, StringList *lines) {
    _cleanup_(error_done) Error cause = {0};
    _cleanup_json_ json_t *answer = NULL;
    const char *name = member_text(guest, "name");

    int r = member_is(guest, "state", "reserved")
                ? REFUSAL_NOT_FOUND
                : client_call(CALL_QUERY, "Forecast", &answer, &cause, "s", member_text(guest, "uuid"));
    if (r == REFUSAL_NOT_FOUND)
        return 0;
    if (r != 0) {
        _cleanup_free_ char *text = error_text(&cause, r, ", ");

        string_list_say(lines, "%s and the guests after it were not checked (%s)", name,
                        r == REFUSAL_UNREACHABLE || !text ? "no answer came; its QEMU may be hung" : text);
        return r;
    }

    if (!member_is_true(answer, "admitted"))
        string_list_say(lines, "%s would not start (%s)", name,
                        json_string_value(json_array_get(json_object_get(answer, "reasons"), 0)));
    /* nsevd's unit hides /home and /tmp from it, but not from QEMU. */
    FOREACH_ITEM (item, answer, "unseen_files")
        if (access(json_string_value(item), F_OK) < 0 && errno != EACCES)
            string_list_say(lines, "%s would not start (%s: %s)", name, json_string_value(item),
                            strerror(errno));
    FOREACH_ITEM (item, answer, "changed_inputs")
        string_list_say(lines, "%s would measure differently (%s has changed)", name,
                        json_string_value(item));
    return 0;
}

static void check_next_launches(Doctor *doctor, json_t *listing) {
    _cleanup_(string_list_done) StringList problems = {0};
    int r = 0;

    FOREACH_ITEM (guest, listing, "guests")
        if ((r = preflight(guest, &problems)) != 0)
            break;
    if (r == REFUSAL_NOT_AUTHORIZED)
        doctor_skip(doctor, "next-launch", "only root or an operator may ask");
    else if (problems.count > 0 || problems.failed)
        doctor_report_reasons(
            doctor, "next-launch", OUTCOME_WARN,
            "fix these before the guests stop, and tell their tenants about any new measurement", &problems);
    else
        doctor_pass(doctor, "next-launch", "every guest would start, with the same measurement as last time");
}

void doctor_check_guests(Doctor *doctor) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *listing = NULL;

    if (client_list_guests(&listing, &error) != 0) {
        doctor_report_reasons(doctor, "in-effect", OUTCOME_FAIL, "see 'journalctl -u nsevd'", &error.reasons);
        return;
    }
    check_runtime(doctor, listing);
    if (member_is_true(listing, "stale"))
        doctor_skip(doctor, "next-launch", "nsevd is not up to date with libvirt");
    else
        check_next_launches(doctor, listing);
}
