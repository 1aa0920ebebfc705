/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"

typedef enum CheckResult {
    CHECK_PASSED,
    CHECK_FAILED,
    CHECK_NOT_MADE,
} CheckResult;

extern const char *const check_result_names[];

#define CHECKS_MAX 24

typedef struct Check {
    const char *name;
    CheckResult result;
    char *detail;
} Check;

/* What a verification found. Every check is listed, made or not. A zeroed list is empty. */
typedef struct Checks {
    Check items[CHECKS_MAX];
    size_t count;
    StringList differences; /* what may have made the measurement another */
    StringList warnings;
    StringList not_measured; /* what a good result says nothing about */
    bool incomplete;         /* out of memory */
} Checks;

void checks_done(Checks *checks);
#define _cleanup_checks_ _cleanup_(checks_done)

void checks_add(Checks *checks, const char *name, CheckResult result, const char *format, ...) _printf_(4, 5);
#define check_passed(checks, name, ...) checks_add((checks), (name), CHECK_PASSED, __VA_ARGS__)
#define check_failed(checks, name, ...) checks_add((checks), (name), CHECK_FAILED, __VA_ARGS__)
#define check_not_made(checks, name, ...) checks_add((checks), (name), CHECK_NOT_MADE, __VA_ARGS__)
#define checks_warn(checks, ...) string_list_say(&(checks)->warnings, __VA_ARGS__)

/* The check "root", for a root that is not AMD's. */
void checks_add_foreign_root(Checks *checks, bool named_by_tenant, const char *fingerprint);

/* REFUSAL_UNVERIFIED, with a reason for each check that failed, or 0. */
int checks_verdict(const Checks *checks, Error *error);

/* An object with "valid", "checks", "differences", "warnings" and "not_measured". */
json_t *checks_to_json(const Checks *checks, bool valid);
