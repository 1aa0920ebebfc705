/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/command.h"
#include "lib/attest/expectation.h"
#include "lib/attest/kds.h"

/* What the commands that run on a tenant's own machine share. */

/* These describe a launch, or overrule a domain's description of it. */
#define OPTIONS_LAUNCH                                                                             \
    (OPTION_BIT(REQUEST_VARIANT) | OPTION_BIT(REQUEST_ATTESTATION) | OPTION_BIT(OPTION_SETTINGS) | \
     OPTION_BIT(OPTION_FIRMWARE) | OPTION_BIT(OPTION_KERNEL) | OPTION_BIT(OPTION_INITRD) |         \
     OPTION_BIT(OPTION_APPEND) | OPTION_BIT(OPTION_VCPUS) | OPTION_BIT(OPTION_VCPU_TYPE) |         \
     OPTION_BIT(OPTION_GUEST_FEATURES) | OPTION_BIT(OPTION_KVM_INIT) | OPTION_BIT(OPTION_VMSA_POOL))

#define OPTIONS_EXPECTATION                                                        \
    (OPTIONS_LAUNCH | OPTION_BIT(OPTION_MEASUREMENT) | OPTION_BIT(OPTION_DOMAIN) | \
     OPTION_BIT(OPTION_ALLOW_DEBUG) | OPTION_BIT(OPTION_LAUNCH) | OPTION_BIT(OPTION_SKIP))

#define OPTIONS_CERTIFICATES                                                        \
    (OPTION_BIT(OPTION_CERT) | OPTION_BIT(OPTION_CHAIN) | OPTION_BIT(OPTION_ROOT) | \
     OPTION_BIT(OPTION_OFFLINE) | OPTION_BIT(OPTION_KDS) | OPTION_BIT(OPTION_TIMEOUT))

/* Reads --skip, which may name any of `required`. Refuses an option that it or a repeat would make void. */
int checks_from_arguments(const Arguments *arguments, RequiredSet required, Checks *ret, Error *error);

int overrule_plan(const Arguments *arguments, LaunchPlan *plan, Error *error);

/* Fills in the plan, image and digest, from a domain if its path is not NULL. `fallback` is the variant if
 * none is named. */
int expect_launch(const Arguments *arguments, const char *domain, Variant fallback, Expectation *ret,
                  Error *error);
/* The same from --domain or --measurement, with the other options. It expects no digest if there is none. */
int expect_from_arguments(const Arguments *arguments, Variant variant, Expectation *ret, Error *error);

/* Reads an option of `min` to `max` bytes in hexadecimal. The rest of `ret` is left alone. */
int arguments_get_hex(const Arguments *arguments, Option option, size_t min, size_t max, uint8_t *ret,
                      Error *error);

/* Leaves `ret` alone without --launch. */
int arguments_get_launch(const Arguments *arguments, uint64_t *ret, Error *error);

int kds_from_arguments(const Arguments *arguments, Kds *ret, Error *error);

/*
 * Makes a command's result from its checks and `details`, which it takes and which may be NULL. It is valid
 * only if the checks' verdict is good and `r`, the outcome of the rest, is 0. Returns the outcome of the
 * whole.
 */
int conclude(const Checks *checks, int r, json_t *details, json_t **ret, Error *error);
void print_checks(json_t *result);

typedef struct WordList {
    char text[160];
} WordList;

/* A member that is a short list of names, joined by commas. */
WordList member_words(json_t *result, const char *key);
