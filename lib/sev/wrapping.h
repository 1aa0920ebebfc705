/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/sev/report.h"

/* The firmware's MSG_REPORT_RSP, which /dev/sev-guest gives with padding. */
typedef struct ReportMessage {
    uint8_t status[4];
    uint8_t size[4];
    uint8_t reserved[24];
    Report report;
} ReportMessage;

typedef struct Unwrapped {
    Blob report;
    Blob certificates; /* a table, or nothing */
} Unwrapped;

/*
 * Finds the report in that message, in Azure's HCL report, or before its certificate table. Anything else is
 * left whole for report_parse() to judge. The result points into `file`.
 */
Unwrapped report_unwrap(const Blob *file);
