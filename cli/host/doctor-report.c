/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/host/doctor-report.h"

const char *const outcome_names[] = {"pass", "skip", "warn", "fail", NULL};

void doctor_done(Doctor *doctor) {
    probe_done(&doctor->probe);
    error_done(&doctor->libvirt_error);
    json_decref(doctor->capacity);
    json_decref(doctor->checks);
}

void doctor_report(Doctor *doctor, const char *check, Outcome outcome, const char *remedy, const char *format,
                   ...) {
    _cleanup_free_ char *raw = TEXT_FORMAT_REST(format), *message = text_escape(raw);

    doctor->n_failed += outcome == OUTCOME_FAIL;
    json_build_item(&doctor->checks, json_pack("{s:s, s:s, s:s, s:s?}", "name", check, "status",
                                               outcome_names[outcome], "message", message, "remedy", remedy));
}

void doctor_report_reasons(Doctor *doctor, const char *check, Outcome outcome, const char *remedy,
                           const StringList *reasons) {
    _cleanup_free_ char *text = string_list_join(reasons, "; ");

    doctor_report(doctor, check, outcome, remedy, "%s", isempty(text) ? "out of memory" : text);
}
