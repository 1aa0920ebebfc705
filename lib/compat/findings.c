/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/compat/findings.h"

#include <assert.h>

void findings_done(Findings *findings) {
    for (size_t i = 0; i < ELEMENTSOF(all_choices); i++) {
        error_done(&findings->problems[i]);
        error_done(&findings->warnings[i]);
    }
    error_done(&findings->general);
}

void findings_add(Findings *findings, ChoiceSet choices, bool fatal, const char *text) {
    for (size_t i = 0; i < ELEMENTSOF(all_choices); i++)
        if (choices & choice_to_set(all_choices[i]))
            error_add(fatal ? &findings->problems[i] : &findings->warnings[i], "%s", text);
    if (fatal && choices == CHOICES_ALL)
        error_add(&findings->general, "%s", text);
}

bool findings_failed(const Findings *findings) {
    bool failed = findings->general.reasons.failed;

    for (size_t i = 0; i < ELEMENTSOF(all_choices); i++)
        failed |= findings->problems[i].reasons.failed;
    return failed;
}

static size_t choice_index(Choice choice) {
    size_t i = 0;

    assert(choice_to_set(choice) != 0);
    while (i + 1 < ELEMENTSOF(all_choices) && !choice_equal(all_choices[i], choice))
        i++;
    return i;
}

const StringList *findings_problems(const Findings *findings, Choice choice) {
    return &findings->problems[choice_index(choice)].reasons;
}

const StringList *findings_warnings(const Findings *findings, Choice choice) {
    return &findings->warnings[choice_index(choice)].reasons;
}
