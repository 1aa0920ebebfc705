/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"
#include "lib/base/blob.h"

/* What went into one launch. The ledger stores it as JSON, and from then on it never changes. */
typedef struct LaunchRecord {
    uint64_t number;
    Protection protection;
    const Domain *domain;
    HexText stamp; /* identifies an SNP passthrough guest's boot files just before the launch */

    json_t *inputs; /* in the format of lib/attest; NULL if they could not be determined */
    Error problems;
    Measurement measurement;
    char *no_measurement; /* why there is no measurement */
} LaunchRecord;

void launch_record_done(LaunchRecord *record);

/* Both read the guest's files, so they must run on a worker. The first finds and hashes the inputs. */
int launch_record_read_inputs(LaunchRecord *record);
int launch_record_stamp(const Domain *domain, HexText *ret, Error *error);

int launch_record_store(Core *core, const Uuid *uuid, const LaunchRecord *record, Error *error);
/* The stored form, with the guest's name. Number 0 is its latest launch. */
int launch_record_load(Core *core, const Guest *guest, uint64_t number, json_t **ret, Error *error);
/* Names each measured input that differs between a stored record and one for a launch to come. */
void launch_record_name_changes(json_t *last, LaunchRecord *next, StringList *changed);

/* Why a launch with this protection has no measurement and takes no secret, or NULL if it does. */
const char *launch_why_no_measurement(const Target *target, Choice choice);
