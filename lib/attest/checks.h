/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"
#include "lib/sev/product.h"

typedef enum CheckResult {
    CHECK_PASSED,
    CHECK_FAILED,
    CHECK_NOT_MADE,
    CHECK_SKIPPED,
} CheckResult;

extern const char *const check_result_names[];

/* The checks without which a good signature proves little. Each must pass, unless the tenant waives it. */
typedef enum Required {
    REQUIRED_MEASUREMENT,
    REQUIRED_KERNEL,
    REQUIRED_REPORT_DATA,
    REQUIRED_REVOCATION,
    REQUIRED_MIN_TCB,
    REQUIRED_VMPL,
    REQUIRED_L1_MEASUREMENT,
    REQUIRED_GUEST,
    _REQUIRED_MAX,
} Required;

extern const char *const required_names[];

typedef unsigned RequiredSet;
#define REQUIRED_BIT(check) (1U << (check))

/* Those that an SEV or ES launch has, a guest's own SNP report, and a passthrough guest's evidence. */
#define REQUIRED_OF_LAUNCH (REQUIRED_BIT(REQUIRED_MEASUREMENT) | REQUIRED_BIT(REQUIRED_KERNEL))
#define REQUIRED_OF_ORIGIN \
    (REQUIRED_BIT(REQUIRED_REVOCATION) | REQUIRED_BIT(REQUIRED_MIN_TCB) | REQUIRED_BIT(REQUIRED_VMPL))
#define REQUIRED_OF_REPORT (REQUIRED_OF_ORIGIN | REQUIRED_OF_LAUNCH | REQUIRED_BIT(REQUIRED_REPORT_DATA))
#define REQUIRED_OF_EVIDENCE \
    (REQUIRED_OF_ORIGIN | REQUIRED_BIT(REQUIRED_L1_MEASUREMENT) | REQUIRED_BIT(REQUIRED_GUEST))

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
    bool has_failure;
    RequiredSet skipped;    /* set before any check is made */
    RequiredSet required;   /* by checks_require() */
    StringList differences; /* possible causes of a wrong measurement */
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

/* Begins a required check, and returns whether to go on with it. One that is waived is listed as skipped. */
bool checks_require(Checks *checks, Required check);

/* The check "root". `amds` is the product whose root it is, or PRODUCT_UNKNOWN if it is not AMD's. */
void checks_add_root(Checks *checks, Product amds, bool named_by_tenant, const char *fingerprint);

/* REFUSAL_UNVERIFIED, with a reason for each check that failed or is required and was not made; or 0. */
int checks_verdict(const Checks *checks, Error *error);

/* An object with "valid", "checks", "skipped", "differences", "warnings" and "not_measured". */
json_t *checks_to_json(const Checks *checks, bool valid);
