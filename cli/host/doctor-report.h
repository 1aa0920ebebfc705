/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/probe.h"

typedef enum Outcome {
    OUTCOME_PASS,
    OUTCOME_SKIP,
    OUTCOME_WARN,
    OUTCOME_FAIL,
} Outcome;

extern const char *const outcome_names[];

/* An examination of one host. */
typedef struct Doctor {
    const char *sysroot;
    Settings settings;
    Probe probe;
    Error libvirt_silence;

    json_t *capacity; /* nsevd's answer, if it gave one */
    json_t *checks;   /* NULL once memory has run out */
    size_t n_failed;
} Doctor;

void doctor_done(Doctor *doctor);

/* `remedy` is NULL if there is nothing to mend. */
void doctor_report(Doctor *doctor, const char *check, Outcome outcome, const char *remedy, const char *format,
                   ...) _printf_(5, 6);

void doctor_report_reasons(Doctor *doctor, const char *check, Outcome outcome, const char *remedy,
                           const StringList *reasons);

/* Where nsevd has its ledger. */
const char *doctor_state_directory(const Doctor *doctor);

/* The CPU, the kernel, the devices and libvirt's view of them. */
void doctor_check_platform(Doctor *doctor);
/* The firmware images, the emulators, the devices that libvirt lets them open, the hook and the filter. */
void doctor_check_installation(Doctor *doctor);
/* In an encrypted L1: whether it gets reports, and whether L0 may debug it, or read its swap or ledger. */
void doctor_check_trust(Doctor *doctor);
/* Through nsevd: what is in effect for each guest, and how its next launch would go. */
void doctor_check_guests(Doctor *doctor);
