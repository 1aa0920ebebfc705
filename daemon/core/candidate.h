/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "policy/admission.h"

/*
 * Domain XML that has arrived, with the results of the checks that do not need the ledger. It is passed
 * around in this form so that it is parsed only once.
 */
typedef struct Candidate {
    char *xml;      /* NULL if there is none */
    Domain *domain; /* NULL if the XML is not a domain; set even if the request is malformed */
    int result;
    Error error;
    Compatibility compatibility;
} Candidate;

void candidate_done(Candidate *candidate);

/* Parses `xml`, if there is any, and its request, if it has one. */
void candidate_parse(Candidate *candidate, const char *source);
/* If the request is well-formed, checks that the XML is compatible with the host. */
void candidate_check(Candidate *candidate, const Target *target);
/* The same, but safe on the loop's thread. Returns false, with no result, if it would have to read files. */
bool candidate_check_at_once(Candidate *candidate, const Target *target);

/* Returns the result so far, with its reasons. */
int candidate_result(const Candidate *candidate, Error *error);

static inline bool candidate_is_managed(const Candidate *candidate) {
    return candidate->domain && candidate->domain->managed;
}
