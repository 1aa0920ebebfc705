/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/manager.h"
#include "lib/base/blob.h"

/*
 * What went into each launch of nsev's own guests, as JSON. A sync drafts the record from the live XML, a
 * worker adds what takes files and libvirt, and from then on it never changes.
 */

/* For the files that an SNP passthrough guest is about to boot, which only L1 will ever hash. */
int launch_record_stamp(const Domain *domain, HexText *ret, Error *error);

/* Leaves `ret` alone unless the guest's present launch still needs a record. */
int launch_record_draft(Manager *manager, const Uuid *uuid, const char *live_xml, char **ret, Error *error);
int launch_record_store(Manager *manager, const Uuid *uuid, const char *text, Error *error);

/* As much of a record as XML tells before it is launched, for VIRT_READ_FILES. */
int launch_record_foresee(const char *rendered_xml, Protection protection, char **ret, Error *error);
/* Names each measured input that differs between two records. */
void launch_record_changes(json_t *last, json_t *next, StringList *changed);

/* Number 0 is the guest's latest launch. */
int launch_record_read(Manager *manager, const Guest *guest, uint64_t number, json_t **ret, Error *error);
/* The text that evidence binds: an active guest's record, with what it holds. Refuses if any is in doubt. */
int launch_record_vouch(Manager *manager, const Guest *guest, char **ret, Error *error);

/* Refuses unless the guest is active, and in that launch; 0 stands for any. */
int launch_check_present(Manager *manager, const Uuid *uuid, uint64_t number, Guest *ret, Error *error);

/* Why a launch with this protection has no measurement and takes no secret, or NULL if it does. */
const char *launch_why_no_measurement(const Target *target, Choice choice);
