/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/digest.h"

/*
 * A launch's inputs as a JSON object. nsevd records one for each launch, and a tenant makes one from its own
 * files. The host's is only its word: it can explain a mismatch, but proves nothing.
 */

/* All but the hashes of files. */
json_t *launch_inputs_new(const LaunchPlan *plan);
/* Adds those from files that are loaded already. */
int launch_inputs_add_image(json_t *inputs, const LaunchPlan *plan, const LaunchImage *image, Error *error);
/* Adds those by reading a tenant's files, whether or not the plan measures them. */
int launch_inputs_add_plan(json_t *inputs, const LaunchPlan *plan, Error *error);
/* Adds those by reading the files that `inputs` names. One that cannot be read gets no hash. */
int launch_inputs_add_files(json_t *inputs, Error *error);
/* A value that changes if one of those files is written to or replaced. It reads none of them. */
int launch_inputs_stamp(json_t *inputs, HexText *ret, Error *error);

void launch_say_difference(const char *name, json_t *expected, json_t *launched, StringList *differences);
/* Adds a line for each input that both objects have, and that differs. */
void launch_inputs_compare(json_t *expected, json_t *launched, StringList *differences);

/* The same, but only their names. */
void launch_inputs_name_changes(json_t *before, json_t *after, StringList *names);

/* Adds a line for each thing that the digest says nothing about. The plan may be NULL if it is not known. */
void launch_omissions(Variant variant, const LaunchPlan *plan, StringList *omissions);
