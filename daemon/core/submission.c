/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/submission.h"

#include "lib/base/input.h"
#include "lib/base/text.h"

/* Parsing this much takes less time than a round trip to a worker. */
#define SMALL_XML_SIZE 4096

static void parse(Submission *submission) {
    Candidate *candidate = &submission->candidate;
    Error *error = &candidate->error;
    char source[1024];

    TEXT_COPY(source, submission->source);

    int r = input_from_string(source, submission->xml, &candidate->xml, error);
    if (r == 0)
        r = domain_parse_request(source, candidate->xml, submission->options, &candidate->domain, error);
    if (r == 0)
        r = domain_check_size(source, candidate->domain, error);
    if (r == 0)
        candidate->domain->from_user = !submission->caller->privileged;
    if (r == 0 && submission->to_keep)
        r = caller_bind_domain(submission->caller, candidate->domain, submission->target, error);
    else if (r == 0)
        candidate->domain->files_off_limits =
            !caller_may_use_files(submission->caller, candidate->domain, submission->target);
    candidate->result = r == 0 && submission->to_keep ? domain_ensure_uuid(candidate->domain) : r;
}

static void read_xml(Call *call) {
    Submission *submission = call->userdata;

    if (!submission->candidate.xml)
        parse(submission);
    candidate_check(&submission->candidate, submission->target);
}

static void on_read(Call *call) {
    Submission *submission = call->userdata;

    submission->done(submission->userdata);
}

void submission_read(Core *core, Submission *submission) {
    bool root = submission->caller->privileged;

    submission->target = core->target;
    if (root && strnlen(submission->xml, SMALL_XML_SIZE) < SMALL_XML_SIZE) {
        parse(submission);
        if (candidate_check_at_once(&submission->candidate, core->target))
            return submission->done(submission->userdata);
    }
    core_submit(core, &submission->call,
                (Call){.lane = root ? LANE_ROOT : LANE_USERS,
                       .work = read_xml,
                       .done = on_read,
                       .userdata = submission});
}
