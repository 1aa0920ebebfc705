/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/arguments.h"
#include "lib/attest/demands.h"

#define OPTIONS_DEMANDS                                                                               \
    (OPTION_BIT(OPTION_AT) | OPTION_BIT(OPTION_PRODUCT) | OPTION_BIT(OPTION_SIGNER) |                 \
     OPTION_BIT(OPTION_MIN_TCB) | OPTION_BIT(OPTION_MITIGATIONS) | OPTION_BIT(OPTION_PLATFORM_INFO) | \
     OPTION_BIT(OPTION_VMPL) | OPTION_BIT(OPTION_REPORT_DATA) | OPTION_BIT(OPTION_HOST_DATA) |        \
     OPTION_BIT(OPTION_ID_KEY) | OPTION_BIT(OPTION_AUTHOR_KEY) | OPTION_BIT(OPTION_FAMILY_ID) |       \
     OPTION_BIT(OPTION_IMAGE_ID) | OPTION_BIT(OPTION_MIN_GUEST_SVN))

/* Reads those options. */
int demands_from_arguments(const Arguments *arguments, ReportDemands *ret, Error *error);
