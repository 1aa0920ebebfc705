/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/macro.h"

/* In order of strength. */
typedef enum Variant {
    VARIANT_NONE,
    VARIANT_SEV,
    VARIANT_ES,
    VARIANT_SNP,
    _VARIANT_MAX,
} Variant;

typedef enum Mechanism {
    MECHANISM_NONE,
    MECHANISM_VIRTUALIZATION,
    MECHANISM_PASSTHROUGH,
    _MECHANISM_MAX,
} Mechanism;

/* The names of those values. Skip the first entry to leave out "none". */
extern const char *const variant_names[];
extern const char *const mechanism_names[];

/* VARIANT_NONE for NULL or an unknown name. */
Variant variant_from_name(const char *name);

/* How a guest is protected: a mechanism and an SEV variant. Zeroed, it is unprotected. */
typedef struct Choice {
    Mechanism mechanism;
    Variant variant;
} Choice;

/* Every real choice, strongest variant first. */
extern const Choice all_choices[6];

#define FOREACH_CHOICE(choice) \
    for (const Choice *choice = all_choices; (choice) < all_choices + ELEMENTSOF(all_choices); (choice)++)

static inline bool choice_equal(Choice a, Choice b) {
    return a.mechanism == b.mechanism && a.variant == b.variant;
}

/* Whether a KVM guest's RAM lies in address ranges that nsevd assigns at launch. */
static inline bool choice_has_ranges(Choice choice) {
    return choice_equal(choice, (Choice){MECHANISM_PASSTHROUGH, VARIANT_SNP});
}

/* Whether L1 can vouch for such a guest, with a report on itself. */
static inline bool choice_has_evidence(Choice choice) {
    return choice.mechanism == MECHANISM_PASSTHROUGH && choice.variant == VARIANT_SNP;
}

/* A set of choices. Intersect a mechanism's set with a variant's to narrow it. */
typedef unsigned ChoiceSet;

#define CHOICES_WITH_MECHANISM(mechanism) (0x0eU << 4 * (mechanism))
#define CHOICES_WITH_VARIANT(variant) (0x110U << (variant))

#define CHOICES_VIRTUALIZATION CHOICES_WITH_MECHANISM(MECHANISM_VIRTUALIZATION)
#define CHOICES_PASSTHROUGH CHOICES_WITH_MECHANISM(MECHANISM_PASSTHROUGH)
#define CHOICES_SNP CHOICES_WITH_VARIANT(VARIANT_SNP)
#define CHOICES_ES_AND_SNP (CHOICES_WITH_VARIANT(VARIANT_ES) | CHOICES_SNP)
#define CHOICES_ALL (CHOICES_VIRTUALIZATION | CHOICES_PASSTHROUGH)
