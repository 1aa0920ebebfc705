/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/output.h"
#include "cli/host/doctor-report.h"
#include "lib/domain/runtime-check.h"

static void say_differences(json_t *guest, StringList *lines) {
    size_t before = lines->count, i;
    json_t *row;

    json_array_foreach (json_object_get(guest, "effect"), i, row)
        if (effect_row_is(row, EFFECT_DIFFERS))
            string_list_say(lines, "%s asked for %s %s, but got %s", member_text(guest, "name"),
                            member_text(row, "name"), member_text(row, "asked"),
                            member_text(row, "reported"));
    if (lines->count == before)
        string_list_say(lines, "%s runs without its protection", member_text(guest, "name"));
}

/* nsevd asks in rounds, so one may be under way. */
static bool is_unobserved(const Doctor *doctor, json_t *guest) {
    return (streq(member_text(guest, "state"), "running") || streq(member_text(guest, "state"), "paused")) &&
           (!json_object_get(guest, "effect") ||
            member_number(guest, "effect_age_sec") > 2 * doctor->settings.observe_every_sec);
}

static void check_effect(Doctor *doctor, json_t *guests) {
    _cleanup_(string_list_done) StringList differences = {0}, unobserved = {0};
    json_t *guest;
    size_t i;

    json_array_foreach (guests, i, guest)
        if (member_is_true(guest, "differs"))
            say_differences(guest, &differences);
        else if (is_unobserved(doctor, guest))
            string_list_say(&unobserved, "the QEMU of %s has not said lately what is in effect",
                            member_text(guest, "name"));
    if (differences.count > 0)
        doctor_report_reasons(doctor, "in-effect", OUTCOME_FAIL,
                              "see 'nsevctl show GUEST', mend the cause, and start the guest again",
                              &differences);
    else if (unobserved.count > 0)
        doctor_report_reasons(doctor, "in-effect", OUTCOME_WARN,
                              "run 'nsevctl reconcile'; if this stays, QEMU or libvirt is hung", &unobserved);
    else
        doctor_report(doctor, "in-effect", OUTCOME_PASS, NULL,
                      "no running guest differs from what it asked for");
}

/* A reservation or a transient guest has no next launch. */
static int forecast(json_t *guest, StringList *lines) {
    _cleanup_(error_done) Error cause = {0};
    _cleanup_json_ json_t *answer = NULL;
    const char *name = member_text(guest, "name");
    json_t *item;
    size_t i;

    int r = streq(member_text(guest, "state"), "reserved")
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
    json_array_foreach (json_object_get(answer, "unseen_files"), i, item)
        if (access(json_string_value(item), F_OK) < 0 && errno != EACCES)
            string_list_say(lines, "%s would not start (%s: %s)", name, json_string_value(item),
                            strerror(errno));
    json_array_foreach (json_object_get(answer, "changed_inputs"), i, item)
        string_list_say(lines, "%s would measure differently (%s has changed)", name,
                        json_string_value(item));
    return 0;
}

static void check_next_launches(Doctor *doctor, json_t *guests) {
    _cleanup_(string_list_done) StringList troubles = {0};
    int r = 0;

    for (size_t i = 0; r == 0 && i < json_array_size(guests); i++)
        r = forecast(json_array_get(guests, i), &troubles);
    if (r == REFUSAL_NOT_AUTHORIZED)
        doctor_report(doctor, "next-launch", OUTCOME_SKIP, NULL, "only root or an operator may ask");
    else if (troubles.count > 0 || troubles.failed)
        doctor_report_reasons(doctor, "next-launch", OUTCOME_WARN,
                              "mend these before they stop, and tell their tenants of a new measurement",
                              &troubles);
    else
        doctor_report(doctor, "next-launch", OUTCOME_PASS, NULL,
                      "every guest would start, and measure as it last did");
}

void doctor_check_guests(Doctor *doctor) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *listing = NULL;

    if (client_call(CALL_QUERY, "List", &listing, &error, "") != 0) {
        doctor_report_reasons(doctor, "in-effect", OUTCOME_FAIL, "see 'journalctl -u nsevd'", &error.reasons);
        return;
    }
    check_effect(doctor, json_object_get(listing, "guests"));
    if (member_is_true(listing, "stale"))
        doctor_report(doctor, "next-launch", OUTCOME_SKIP, NULL, "libvirt is not answering nsevd");
    else
        check_next_launches(doctor, json_object_get(listing, "guests"));
}
