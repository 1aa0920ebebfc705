/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/expectation.h"

/* The reference values that the default policy of Trustee, the attestation service of Confidential
 * Containers, reads. */
int trustee_reference_values(const Expectation *launch, const char *processor_name, json_t **ret,
                             Error *error);
