/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/candidate.h"

void candidate_done(Candidate *candidate) {
    free(candidate->xml);
    domain_free(candidate->domain);
    error_done(&candidate->error);
    compatibility_done(&candidate->compatibility);
    *candidate = (Candidate){0};
}

void candidate_parse(Candidate *candidate, const char *source) {
    if (candidate->xml)
        candidate->result = domain_parse(source, candidate->xml, &candidate->domain, &candidate->error);
    if (candidate_is_managed(candidate))
        candidate->result = domain_read_request(candidate->domain, NULL, &candidate->error);
}

void candidate_check(Candidate *candidate, const Target *target) {
    if (candidate->result == 0 && candidate->domain && candidate->domain->guest_element)
        candidate->result =
            target_hypervisor(target)->check(candidate->domain, target, &candidate->compatibility);
}

bool candidate_check_at_once(Candidate *candidate, const Target *target) {
    candidate->compatibility.findings.may_not_block = true;
    candidate_check(candidate, target);
    if (!candidate->compatibility.findings.would_block)
        return true;
    compatibility_done(&candidate->compatibility);
    candidate->compatibility = (Compatibility){0};
    return false;
}

int candidate_result(const Candidate *candidate, Error *error) {
    string_list_extend(&error->reasons, &candidate->error.reasons);
    return candidate->result;
}
