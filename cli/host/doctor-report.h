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

/* What 'nsevctl doctor' knows about a host, and the results of its checks so far. */
typedef struct Doctor {
    const char *sysroot;
    Settings settings;
    Probe probe;
    Error libvirt_error;

    json_t *capacity; /* nsevd's reply to Capacity, or NULL */
    json_t *checks;   /* NULL once memory has run out */
    size_t n_failed;
} Doctor;

void doctor_done(Doctor *doctor);

static inline const LibvirtDriver *doctor_driver(const Doctor *doctor) {
    return doctor->probe.facts.backend->hypervisor->driver;
}

/* `remedy` is NULL if there is nothing to fix. */
void doctor_report(Doctor *doctor, const char *check, Outcome outcome, const char *remedy, const char *format,
                   ...) _printf_(5, 6);

#define doctor_pass(doctor, check, ...) doctor_report(doctor, check, OUTCOME_PASS, NULL, __VA_ARGS__)
#define doctor_skip(doctor, check, ...) doctor_report(doctor, check, OUTCOME_SKIP, NULL, __VA_ARGS__)
#define doctor_warn(doctor, check, ...) doctor_report(doctor, check, OUTCOME_WARN, __VA_ARGS__)
#define doctor_fail(doctor, check, ...) doctor_report(doctor, check, OUTCOME_FAIL, __VA_ARGS__)

void doctor_report_reasons(Doctor *doctor, const char *check, Outcome outcome, const char *remedy,
                           const StringList *reasons);

/* The CPU, the kernel, the devices and libvirt's view of them. */
void doctor_check_platform(Doctor *doctor);
/* The firmware images, the emulators, and the devices that libvirt lets them open. */
void doctor_check_qemu_files(Doctor *doctor);
/* In place of those two on a Xen host. */
void doctor_check_xen(Doctor *doctor);
/* The hook and the filter. */
void doctor_check_hooks(Doctor *doctor);
/* In an encrypted L1: whether it gets reports, and whether L0 may debug it, or read its swap or ledger. */
void doctor_check_trust(Doctor *doctor);
/* Through nsevd: whether each guest has what it asked for, and whether it would start again. */
void doctor_check_guests(Doctor *doctor);
