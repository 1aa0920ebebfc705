/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/choice.h"
#include "lib/base/xml.h"

/* What is wrong with a domain's XML, for each mechanism and variant. Zeroed, nothing is. */
typedef struct Findings {
    Error problems[_MECHANISM_MAX][_VARIANT_MAX]; /* each rules that choice out */
    Error warnings[_MECHANISM_MAX][_VARIANT_MAX];
    Error general;                   /* the problems that rule out every choice */
    bool failed;                     /* out of memory */
    bool may_not_block, would_block; /* the caller sets the first; the second says that a file went unread */
} Findings;

void findings_done(Findings *findings);
void findings_add(Findings *findings, ChoiceSet choices, bool fatal, const char *text);
/* Either text is NULL if memory has run out. */
void findings_add_at(Findings *findings, ChoiceSet choices, bool fatal, const char *location,
                     const char *message);
void findings_report(Findings *findings, bool fatal, ChoiceSet choices, const xmlNode *node,
                     const char *format, ...) _printf_(5, 6);

static inline const StringList *findings_problems(const Findings *findings, Choice choice) {
    return &findings->problems[choice.mechanism][choice.variant].reasons;
}

/* Passthrough's firmware keeps this much at the top of RAM. */
#define FIRMWARE_AREA_MIB 2

/* What is wrong with a domain on a host, whatever other guests hold. */
typedef struct Compatibility {
    Findings findings;
    Findings at_launch;  /* problems that count only then, such as a file that may still be put in place */
    uint64_t kernel_mib; /* the room that a passthrough guest's kernel needs in one piece, if known */
} Compatibility;

static inline void compatibility_done(Compatibility *compatibility) {
    findings_done(&compatibility->findings);
    findings_done(&compatibility->at_launch);
}
