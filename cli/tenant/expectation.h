/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/option.h"
#include "lib/attest/evidence-check.h"

/* What a tenant expects of the launch that it verifies. */

/* All the options for that. */
extern Option expectation_options;
/* Some of them: those that describe the launch; --domain alone; and --measurement. */
extern Option description_options, domain_option, measurement_option;
/* Those that mean nothing for a passthrough guest. */
extern Option own_key_launch_options;

/* Expects no digest if no option gives or describes one. */
int expectation_from_options(Variant variant, Expectation *ret, Error *error);
/* The same for a passthrough guest's evidence. The caller fills in the nonce and L1's digest. */
int passthrough_expectation_from_options(EvidenceDemands *ret, Error *error);
