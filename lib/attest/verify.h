/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/demands.h"
#include "lib/attest/endorsement.h"
#include "lib/attest/expectation.h"

/*
 * Makes every check that the endorsement's chosen certificates allow, with no I/O. If one of those is
 * missing, no check fails for that, but *ret_complete is false and the report is not proved.
 */
int report_check(const Report *report, const Endorsement *endorsement, const ReportDemands *demands,
                 const Expectation *expectation, Checks *checks, bool *ret_complete, Error *error);
/* The same, but leaves the data, policy and measurement unchecked. Returns whether it is complete. */
bool report_check_origin(const Report *report, const Endorsement *endorsement, const ReportDemands *demands,
                         const LaunchPlan *domain, Checks *checks);
