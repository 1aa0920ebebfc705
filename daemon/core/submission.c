/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/submission.h"

#include "lib/base/input.h"
#include "lib/base/text.h"

static void read_xml(Call *call) {
    Submission *submission = call->userdata;
    Candidate *candidate = &submission->candidate;
    Error *error = &candidate->error;
    char source[1024];

    TEXT_COPY(source, submission->source);

    int r = input_from_string(source, submission->xml, &candidate->xml, error);
    if (r == 0)
        r = domain_parse_request(source, candidate->xml, submission->options, &candidate->domain, error);
    if (r == 0)
        r = domain_check_size(source, candidate->domain, error);
    if (r == 0 && submission->to_keep)
        r = caller_bind_domain(submission->caller, candidate->domain, submission->target, error);
    else if (r == 0)
        candidate->domain->files_off_limits =
            !caller_may_use_files(submission->caller, candidate->domain, submission->target);
    candidate->result = r == 0 && submission->to_keep ? domain_ensure_uuid(candidate->domain) : r;
    candidate_check(candidate, submission->target);
}

static void on_read(Call *call) {
    Submission *submission = call->userdata;

    submission->done(submission->userdata);
}

void submission_read(Core *core, Submission *submission) {
    submission->target = core->target;
    core_submit(core, &submission->call,
                (Call){.lane = submission->caller->privileged ? LANE_ROOT : LANE_USERS,
                       .work = read_xml,
                       .done = on_read,
                       .userdata = submission});
}
