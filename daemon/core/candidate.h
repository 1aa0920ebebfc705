/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "policy/admission.h"

/*
 * Domain XML that has arrived, and all that can be known of it without the ledger. It is parsed once, and
 * then handed on.
 */
typedef struct Candidate {
    char *xml;      /* NULL if there is none */
    Domain *domain; /* NULL if the XML is no domain. It is there even if its request is malformed. */
    int result;
    Error error;
    Compatibility compatibility;
} Candidate;

void candidate_done(Candidate *candidate);

/* Parses `xml`, if there is any, and its request, if it has one. */
void candidate_parse(Candidate *candidate, const char *source);
/* Checks a sound request against the host. */
void candidate_check(Candidate *candidate, const Target *target);
/* The same on the loop. Returns false, having found nothing, if the guest's files would have to be read. */
bool candidate_check_at_once(Candidate *candidate, const Target *target);

/* Returns the result so far, with its reasons. */
int candidate_result(const Candidate *candidate, Error *error);

static inline bool candidate_is_managed(const Candidate *candidate) {
    return candidate->domain && candidate->domain->managed;
}
