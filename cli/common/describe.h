/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/table.h"
#include "lib/base/choice.h"

/* The parts of a plan or a guest that several commands show. */

/* How its protection is known, in a word or two and in a sentence. */
const char *evidence_label(json_t *guest);
const char *evidence_sentence(json_t *guest);
Style evidence_style(json_t *guest);

/* Adds rule, mechanism, variant, size, addresses and evidence. */
void add_placement_fields(Table *table, json_t *guest);
void print_protection(json_t *guest);
/* What it asked for, beside what QEMU and KVM report. */
void print_effect(json_t *guest);

/* Whether an answer to Capacity lists the choice. */
bool capacity_offers(json_t *capacity, Choice choice);

/* What became of a guest, in a line. */
void print_outcome(json_t *result);

/* Changes, warnings and problems, on standard error. */
void print_remarks(json_t *result);
