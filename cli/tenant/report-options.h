/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/option.h"
#include "lib/attest/demands.h"

/* The values that a tenant requires in the fields of an SNP report. */

/* A group, and those of its options whose checks can be skipped. */
extern Option report_options, report_data_option, min_tcb_option, vmpl_option;
/* Its options that are about the host's processor, and not about the guest. */
extern Option processor_options;

int report_requirements_from_options(ReportDemands *ret, Error *error);
