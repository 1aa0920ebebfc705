/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/intake.h"

#include "daemon/core/event-log.h"
#include "daemon/core/launch.h"
#include "daemon/core/log.h"

void intake_parse(Core *core, Candidate *candidate) {
    candidate_parse(candidate, FILTER_XML_SOURCE);
    if (candidate->result != 0)
        return;

    Domain *domain = candidate->domain;
    const DefaultRequest *given = domain->managed ? NULL : policy_find_default(&core->policy, domain->name);
    if (given) {
        RequestOptions options = default_request_options(given);

        candidate->result = domain_read_request(domain, &options, &candidate->error);
    }
    if (candidate->result == 0)
        candidate->result = domain_check_size(FILTER_XML_SOURCE, domain, &candidate->error);
}

static int render(Core *core, HookEvent event, Candidate *candidate, char **ret_xml, Error *error) {
    _cleanup_(admission_done) Admission admission = {0};
    const Domain *domain = candidate->domain;
    bool launching = event != HOOK_DEFINE;

    /* XML that is rendered already keeps its mechanism while that has room. */
    int r = launch_judge(core, candidate, launching ? ADMIT_AS_WRITTEN : ADMIT_STORED_DEFINITION, &admission,
                         error);
    if (r == 0 && launching && admission.verdict.refusal != 0 &&
        domain_choice_in_effect(domain).mechanism != MECHANISM_NONE)
        r = launch_judge(core, candidate, ADMIT_NOW, &admission, error);
    if (r == 0)
        r = admission_result(&admission, error);
    /* A start goes on to the hook, which records its own refusal. */
    if (r != 0 && event != HOOK_START)
        event_log_refusal(core, domain, r, error);
    core->definition_expected |= r == 0 && !launching;
    if (r != 0 || (domain->managed && !rendering_differs(&admission.rendering)))
        return r;

    log_rendering(domain, &admission);
    *ret_xml = TAKE_PTR(admission.rendering.xml);
    return 0;
}

/* Protection is fixed at launch, so a running guest must not seem to have been granted more. */
static int check_running(Core *core, Candidate *candidate, Error *error) {
    _cleanup_(admission_done) Admission admission = {0};
    Guest running = {0};

    int r = ledger_find_claim(core->ledger, &candidate->domain->uuid, &running, error);
    if (r >= 0)
        r = launch_admit(core, candidate, ADMIT_STORED_DEFINITION, &admission, error);

    Protection wanted = admission.verdict.protection;
    if (r < 0 || (r == 0 && choice_equal(wanted.choice, running.protection.choice) &&
                  wanted.attested <= running.protection.attested && wanted.debug >= running.protection.debug))
        return r;
    return refuse(
        error, REFUSAL_CONFLICT,
        "the guest is running without what this request asks for; change only its stored definition, "
        "with --config, and then stop and start it");
}

int intake_judge(Core *core, HookEvent event, Candidate *candidate, char **ret_xml, Error *error) {
    if (candidate->result != 0 || !candidate->domain->guest_element)
        return candidate_result(candidate, error);
    return event == HOOK_EDIT_RUNNING ? check_running(core, candidate, error)
                                      : render(core, event, candidate, ret_xml, error);
}
