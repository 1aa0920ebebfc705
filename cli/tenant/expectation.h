/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/tenant/launch-options.h"

/* What a tenant expects of the launch that it verifies. */

/* All the options for that, `launch_options` included. */
extern Option expectation_options;
/* Some of them: those that describe the launch; --domain alone; and --measurement. */
extern Option description_options, domain_option, measurement_option;

/* Expects no digest if no option gives or describes one. */
int expectation_from_options(Variant variant, Expectation *ret, Error *error);
/* The same for a passthrough guest's evidence. The caller fills in the nonce and L1's digest. */
int passthrough_expectation_from_options(EvidenceDemands *ret, Error *error);
