/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"
#include "lib/sev/guest-device.h"

/* Evidence about an SNP passthrough guest: L1's own report, whose data has a hash of the launch record. */
typedef struct Evidence {
    Uuid uuid;
    uint64_t launch;
    GuestQuestion question; /* if the guest has answered one, the record says so */
    char *record;
    uint8_t report_data[REPORT_DATA_SIZE];
    OwnReport report;
} Evidence;

/* Fills in all but the report. Refuses if anything about the launch is in doubt. */
int evidence_begin(Core *core, const Uuid *uuid, uint64_t launch, const char *nonce, Evidence *ret,
                   Error *error);
/* Takes the result of own_report_get(). Refuses if the launch ended while the report was being made. */
int evidence_end(Core *core, const Evidence *evidence, int result, Error *error);
