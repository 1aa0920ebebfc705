/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/findings.h"

void findings_done(Findings *findings) {
    FOREACH_CHOICE (choice) {
        error_done(&findings->problems[choice->mechanism][choice->variant]);
        error_done(&findings->warnings[choice->mechanism][choice->variant]);
    }
    error_done(&findings->general);
}

/* Thousands of devices may have the same problem, so a repeat is dropped before it is formatted. */
static void add(Findings *findings, Error *list, const char *text) {
    if (!string_list_contains(&list->reasons, text))
        error_add(list, "%s", text);
    findings->failed |= list->reasons.failed;
}

void findings_add(Findings *findings, ChoiceSet choices, bool fatal, const char *text) {
    FOREACH_CHOICE (choice)
        if (choices & CHOICES_WITH_MECHANISM(choice->mechanism) & CHOICES_WITH_VARIANT(choice->variant))
            add(findings,
                &(fatal ? findings->problems : findings->warnings)[choice->mechanism][choice->variant], text);
    if (fatal && choices == CHOICES_ALL)
        add(findings, &findings->general, text);
}

void findings_add_at(Findings *findings, ChoiceSet choices, bool fatal, const char *location,
                     const char *message) {
    _cleanup_free_ char *text = message && location ? text_format("%s: %s", location, message) : NULL;

    if (text)
        findings_add(findings, choices, fatal, text);
    else
        findings->failed = true;
}

void findings_report(Findings *findings, bool fatal, ChoiceSet choices, const xmlNode *node,
                     const char *format, ...) {
    _cleanup_free_ char *message = TEXT_FORMAT_REST(format), *location = xml_location(node);

    findings_add_at(findings, choices, fatal, location, message);
}
