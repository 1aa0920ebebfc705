/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/option.h"
#include "lib/attest/evidence-check.h"
#include "lib/attest/expectation.h"

/* Computes what a guest launches from its domain XML, from options, or from both. `domain` may be NULL. */

extern Option launch_options;
/* Those of them that mean nothing for a passthrough guest, and those that mean nothing under plain SEV. */
extern Option own_key_launch_options, vcpu_options;

/* Fills in the plan, image and digest. `fallback` is the variant if nothing names one. */
int launch_from_options(const char *domain, Variant fallback, Expectation *ret, Error *error);
/* Fills in what L1's record of a passthrough guest must say. */
int passthrough_launch_from_options(const char *domain, EvidenceDemands *ret, Error *error);
