/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/table.h"
#include "lib/base/choice.h"
#include "lib/base/uuid.h"

/* Prints the parts of a plan or a guest that several commands show. */

/* Whether a guest's name or UUID is `wanted`. */
static inline bool guest_is_named(json_t *guest, const char *wanted) {
    Uuid uuid;

    return member_is(guest, "name", wanted) ||
           (uuid_parse(wanted, &uuid) && member_is(guest, "uuid", uuid.text));
}

/* False for a definition that would be refused, and for a guest that runs unprotected. */
bool has_mechanism(json_t *guest);

/* How nsev knows that the guest is protected, in a word or two. */
const char *evidence_label(json_t *guest);

Style evidence_style(json_t *guest);

/* Adds rule, mechanism, variant, size, addresses and evidence. */
void add_placement_fields(Table *table, json_t *guest);
void print_protection(json_t *guest);
/* Prints what the guest asked for next to what the hypervisor reports. */
void print_runtime_check(json_t *guest);

/* Whether the reply to Capacity offers this mechanism and variant. */
bool capacity_offers(json_t *capacity, Choice choice);

/* Prints a guest's new state in one line. */
void print_outcome(json_t *result);

/* Prints changes, warnings and problems to standard error. */
void print_remarks(json_t *result);
