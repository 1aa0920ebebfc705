/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/sev/report.h"

/* Not configfs, which is newer, and where a killed nsevd would leave its request behind. */
#define GUEST_DEVICE "/dev/sev-guest"

/* The most that Linux takes. */
#define GUEST_CERTIFICATES_SIZE 16384

typedef struct OwnReport {
    Report report;
    uint8_t certificates[GUEST_CERTIFICATES_SIZE]; /* L0's table, or zeros */
} OwnReport;

/* The fault of a machine that will get no more reports until it reboots. */
#define OWN_REPORTS_LOST (-ENOKEY)

/* Has the Secure Processor report on this SNP machine. It blocks for up to a minute if L0 throttles it. */
int own_report_get(const uint8_t data[static REPORT_DATA_SIZE], OwnReport *ret, Error *error);
/* Turns the driver's negative errno into a fault with an explanation. */
int own_report_fault(int r, Error *error);
