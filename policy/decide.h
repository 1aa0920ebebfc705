/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/findings.h"
#include "lib/host/pools.h"
#include "lib/host/target.h"
#include "policy/protection.h"
#include "policy/rules.h"

/* One guest, as the decision sees it. */
typedef struct Demand {
    Request request;
    uint64_t memory_mib;
    uint64_t vcpus;
    const Findings *findings;
    const Findings *launch_findings; /* NULL unless it is about to launch */
    L1Grant l1;
    bool l1_passthrough;
    bool populates_memory;
    bool measures_kernel;
    Support xpti;
    bool required_features[_CPU_FEATURE_MAX];
    StringList networks; /* the libvirt networks that it joins */
    bool from_user;      /* a caller other than root has submitted it */
    uint64_t kernel_mib; /* what it needs in one address range, or 0 if that is not known */

    Variant owner_variant;      /* that of its owner's own <launchSecurity> */
    const char *debug_location; /* set if that element allows debugging */
    Variant rendered_variant;   /* what it had before; "auto" never goes lower */
    Mechanism only;             /* if set, no other mechanism is chosen */
} Demand;

/* What every other guest holds. Zeroed, the host is empty. */
typedef struct Usage {
    Amounts used;
    uint64_t by_tenant[_QUOTA_MAX]; /* by the guest's own tenant */
    Amounts *by_rule;               /* one for each rule, if the policy has guarantees */
    bool passthrough_by_other_tenant;
    bool holds_claim;   /* the guest itself has one, which this would replace */
    const char *cordon; /* if set, why the host makes no new claim */
    Range *ranges;      /* sorted by base */
    size_t n_ranges;
} Usage;

void usage_done(Usage *usage);

typedef struct Verdict {
    int refusal;    /* 0 if admitted */
    bool temporary; /* it would be admitted if other guests stopped */
    char rule[RULE_NAME_SIZE];
    bool needs_xpti;    /* by its request or its rule */
    StringList reasons; /* for the choice, or for the refusal */
    StringList warnings;

    Protection protection;
    Amounts cost;
    RangeSet ranges;
} Verdict;

void verdict_done(Verdict *verdict);

/* A pure function. A refusal is a verdict like any other, so the only failure is -ENOMEM. */
int policy_decide(const Policy *policy, const Target *target, const Usage *usage, const Demand *demand,
                  Verdict *ret);
