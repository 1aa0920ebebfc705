/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/checks.h"
#include "lib/attest/launch-plan.h"
#include "lib/sev/report.h"

/* What a tenant demands of the fields of an SNP report, beyond the launch. */

#define VMPL_MAX 3
#define MINIMUMS_MAX 32
#define PRODUCT_BIT(product) (1U << (product))

/* Patch levels and mitigation bits mean something only on one kind of processor. */
typedef struct Minimum {
    Product product;
    const Processor *processor; /* NULL for all of the product's */
    Tcb tcb;
    uint64_t mitigations;
} Minimum;

/* All that are for the report's processor must hold, and there must be one. */
typedef struct Minimums {
    Minimum items[MINIMUMS_MAX];
    size_t count;
} Minimums;

/* Zeroed, it asks for VMPL 0 and the processor's own minimum TCB. */
typedef struct ReportDemands {
    int64_t now;

    unsigned products; /* PRODUCT_BITs, or 0 for any */
    bool has_signer;
    Signer signer;
    Minimums min_tcb;
    Minimums mitigations;
    uint64_t features_on, features_off; /* of platform_info */

    uint64_t vmpl;
    bool has_report_data;
    uint8_t report_data[REPORT_DATA_SIZE];
    bool has_host_data;
    uint8_t host_data[32];
    IdFields id;
} ReportDemands;

/* Checks every field but the report data. If `domain` is not NULL, its requirements apply too. */
void demands_check(const ReportDemands *demands, const LaunchPlan *domain, const Report *report,
                   Product product, Checks *checks);
void demands_check_report_data(const ReportDemands *demands, const Report *report, Checks *checks);
