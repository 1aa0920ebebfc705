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
