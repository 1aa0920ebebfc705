/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * The registers of an ES or SNP guest cannot be reset, so its reboot ends QEMU. While this job exists, the
 * end of that launch turns the guest's claim into a reservation instead of freeing it, and the next launch
 * takes it over.
 */

#include <inttypes.h>

#include "daemon/audit.h"
#include "daemon/job.h"
#include "daemon/launch.h"
#include "daemon/log.h"
#include "daemon/sync.h"

#define LOOP_WINDOW_SEC 600
#define EXIT_POLL_SEC 0.1
#define EXIT_POLLS_MAX 600

void job_note_reboot(Manager *manager, const Uuid *uuid) {
    _cleanup_(error_done) Error error = {0};
    Guest guest;

    /* QEMU can say so twice, as when libvirt resets a guest that has crashed. */
    const Operation *job = operation_find_job(manager, uuid);
    if (job && job->kind == OPERATION_RELAUNCH)
        return;

    int r = ledger_find_guest(manager->ledger, uuid->text, &guest, &error);
    if (r != 0 || guest.protection.choice.variant < VARIANT_ES)
        return;

    JobOrder order = job_order_for(&guest, OPERATION_RELAUNCH, &own_caller);
    order.by_nsevd = true;
    r = job_submit(manager, &order, &error);
    if (r != 0)
        log_result_about(LOG_NOTICE, LOG_GUEST(&guest), &error, r, "not relaunching it");
}

static int wants_restart(Operation *job, const char *xml, bool *ret) {
    _cleanup_(domain_freep) Domain *domain = NULL;

    int r = xml ? domain_parse(LIBVIRT_XML_SOURCE, xml, &domain, &job->error) : 0;
    *ret = domain && domain->managed && streq_ptr(xml_text(xml_find(domain->root, "on_reboot")), "restart");
    return r;
}

static int relaunch(Operation *job) {
    uint64_t recent = 0, most = job->manager->target.settings.limits.relaunches;

    int r = trail_count_recent(job->manager->ledger, &job->uuid, "relaunched", LOOP_WINDOW_SEC, &recent,
                               &job->error);
    if (r != 0)
        return r;
    if (recent >= most)
        return refuse(&job->error, REFUSAL_POLICY,
                      "the guest has rebooted %" PRIu64
                      " times in ten minutes, so it stays off; start it by hand",
                      recent);
    audit_event(
        job->manager,
        &(Event){.kind = "relaunched", .uuid = job->uuid.text, .name = job->name, .tenant = job->tenant});
    job->attempts = 0;
    return job_begin_launch(job, NULL);
}

static int on_inspected(Operation *job, VirtCall *call) {
    bool restart = false;

    int r = operation_check(job, call);
    if (r == 0)
        r = wants_restart(job, call->info.stored_xml, &restart);
    if (r != 0)
        return r;
    if (!restart || (call->info.live_xml && ++job->attempts == EXIT_POLLS_MAX))
        return sync_settle(job, NULL);
    return call->info.live_xml ? operation_park(job, EXIT_POLL_SEC, job_begin_relaunch) : relaunch(job);
}

int job_begin_relaunch(Operation *job, _unused_ VirtCall *call) {
    return operation_call(job, VIRT_INSPECT, NULL, NULL, on_inspected);
}
