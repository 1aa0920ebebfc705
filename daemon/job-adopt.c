/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Making an existing domain nsev's, and giving it back. Only its definition changes; a running guest goes on.
 */

#include "daemon/job.h"
#include "daemon/launch.h"
#include "daemon/sync.h"
#include "lib/base/default-names.h"
#include "lib/domain/unrender.h"

static int on_redefined(Operation *job, VirtCall *call) {
    int r = operation_check(job, call);

    return r != 0 ? r : sync_settle(job, NULL);
}

static int adopt(Operation *job, Domain *domain, char **ret_xml) {
    _cleanup_(admission_done) Admission admission = {0};

    int r = manager_admit(job->manager, domain, ADMIT_DEFINITION, &admission, &job->error);
    if (r == 0)
        r = admission_result(&admission, &job->error);
    if (r != 0)
        return r;
    if (domain_rendering_changes_firmware(&admission.rendering) && !job->force)
        return refuse(
            &job->error, REFUSAL_UNFIT,
            "it would need other firmware, under which its disk may not boot; allow that with --change-firmware");

    string_list_extend(&job->changes, &admission.rendering.changes);
    string_list_extend(&job->warnings, &admission.verdict.warnings);
    *ret_xml = TAKE_PTR(admission.rendering.xml);
    return 0;
}

static int on_inspected(Operation *job, VirtCall *call) {
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_free_ char *xml = NULL;
    RequestOptions options;

    int r = operation_check(job, call);
    if (r != 0)
        return r;
    if (!call->info.stored_xml)
        return refuse(&job->error, REFUSAL_NOT_FOUND,
                      "libvirt has no stored definition of \"%s\"; define it first", job->name);

    memcpy(options.values, job->options, sizeof(options.values));
    r = domain_parse_request(LIBVIRT_XML_SOURCE, call->info.stored_xml, &options, &domain, &job->error);
    if (r != 0)
        return r;
    if (domain->managed == (job->kind == OPERATION_ADOPT))
        return sync_settle(job, NULL);
    if (job->kind == OPERATION_DISOWN && policy_find_default(&job->manager->policy, domain->name))
        return refuse(&job->error, REFUSAL_POLICY, DEFAULT_NAME_NEEDS_REQUEST);

    r = job->kind == OPERATION_ADOPT ? adopt(job, domain, &xml)
                                     : domain_unrender(domain, &xml, &job->changes);
    if (r != 0)
        return r;
    if (call->info.live_xml)
        string_list_say(&job->warnings, "it is running, and stays as it is until its next start");
    if (job->dry_run)
        return sync_settle(job, NULL);
    return operation_call(job, VIRT_REDEFINE, xml, call->info.stored_xml, on_redefined);
}

int job_begin_adoption(Operation *job, _unused_ VirtCall *call) {
    return operation_call(job, VIRT_INSPECT, NULL, NULL, on_inspected);
}
