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
/* Adds those by reading the files that `inputs` names. One that cannot be read gets no hash. */
int launch_inputs_add_files(json_t *inputs, Error *error);

/* Adds a line for each input that both objects have, and that differs. */
void launch_inputs_compare(json_t *expected, json_t *launched, StringList *differences);

/* Adds a line for each thing that the digest says nothing about. The plan may be NULL if it is not known. */
void launch_omissions(Variant variant, const LaunchPlan *plan, StringList *omissions);
