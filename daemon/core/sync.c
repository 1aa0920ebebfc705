/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/sync.h"

#include "daemon/core/event-log.h"
#include "daemon/core/launch-record.h"
#include "daemon/core/launch.h"
#include "daemon/core/log.h"
#include "daemon/core/runtime-check.h"
#include "daemon/core/runtime-files.h"
#include "daemon/core/sync-claim.h"
#include "daemon/ledger/launches.h"
#include "lib/base/text.h"

/* A sync may give up on a definition that keeps changing, because each change causes another sync. */
#define REDEFINITIONS_MAX 4
#define QUESTIONS_MAX 3

/* Steps: inspect, settle the claim, render, confirm, record the launch, and the runtime check. */
typedef struct Sync {
    Task task;
    Task *job; /* the job that waits for this sync */
    AdmissionMode render_mode;
    unsigned redefinitions;
    unsigned fruitless; /* redefinitions that changed nothing */
    char *replaced_xml;
    unsigned questions; /* failed attempts to ask QEMU */
    LaunchRecord record;
} Sync;

static int inspect(Task *task);

static int finish(Task *task) {
    Task *job = ((Sync *)task)->job;

    runtime_check_stop_waiting(task);
    if (job) {
        error_done(&job->call.error);
        job->call.result = task->result;
        string_list_extend(&job->call.error.reasons, &task->error.reasons);
        task_resume(job);
    }
    return task_finish(task);
}

/* Ends a failed sync. If a launch's outcome is unknown, it keeps its claim, as the guest may be running. */
static int give_up(Task *task) {
    _cleanup_(error_done) Error ignored = {0};
    Core *core = task->core;

    if (task->result != REFUSAL_UNREACHABLE)
        log_result_about(LOG_WARNING, LOG_UUID(&task->uuid), &task->error, task->result,
                         "cannot compare it with libvirt yet");
    if (((Sync *)task)->job)
        lifecycle_apply(core, ON_LOSS, &task->uuid, &ignored);

    /* Any user can read sync_failure, so leave out libvirt's errors, which can quote a tenant's XML. */
    bool own = task->call.result == 0 && task->error.reasons.count > 0;
    TEXT_COPY(core->sync_failure,
              own ? task->error.reasons.items[0] : "libvirt has failed to describe a guest");
    core->comparison_due = true;
    return finish(task);
}

/* If the record cannot be stored, the guest keeps running, and the next sync tries again. */
static int on_record_read(Task *task) {
    LaunchRecord *record = &((Sync *)task)->record;
    Call *call = &task->call;
    int r = call->result;

    if (task->overtaken)
        return inspect(task);

    /* A permanent failure is stored in the record, in place of the measurement. Others are retried. */
    if (r != 0 && r != REFUSAL_UNREACHABLE && r != REFUSAL_BUSY && r != REFUSAL_NOT_FOUND && r != -ENOMEM &&
        (record->no_measurement = error_text(&call->error, r, "; ")))
        r = 0;
    if (r == 0)
        r = launch_record_store(task->core, &task->uuid, record, &call->error);
    if (r != 0)
        log_result_about(LOG_WARNING, LOG_UUID(&task->uuid), &call->error, r, "cannot record its launch yet");
    task->core->comparison_due |= r < 0;
    return runtime_check_if_due(task, finish);
}

static void read_inputs(Call *call) {
    if (launch_record_read_inputs(&((Sync *)call->userdata)->record) != 0)
        call->result = -ENOMEM;
}

static int record_if_due(Task *task, const Guest *guest) {
    LaunchRecord *record = &((Sync *)task)->record;
    _cleanup_json_ json_t *stored = NULL;
    Candidate *live = &task->info.live;
    RangeSet ranges;

    int r = launches_read(task->core->ledger, &task->uuid, guest->launches, &stored, &task->error);
    if (r != 0 || stored || guest->launches == 0 || !live->xml)
        return r != 0 ? r : runtime_check_if_due(task, finish);

    /* If the request was broken since the launch, the record gets its measurement but no inputs. */
    launch_record_done(record);
    if (live->result == 0 && !live->domain->managed)
        live->result = domain_read_request(live->domain, NULL, &live->error);
    if (candidate_result(live, &record->problems) == 0)
        record->domain = live->domain;
    record->number = guest->launches;
    record->protection = guest->protection;
    range_file_read(task->core, &task->uuid, &ranges, &record->stamp);

    bool measured = !launch_why_no_measurement(task->core->target, guest->protection.choice);
    return task_try(task,
                    (Call){.verb = measured ? VERB_GET_MEASUREMENT : VERB_NONE,
                           .measurement = &record->measurement,
                           .work = read_inputs},
                    on_record_read);
}

static int on_suspended(Task *task) {
    /* It may have ended or been paused meanwhile. */
    int r = task->call.result;

    return r == 0 || r == REFUSAL_CONFLICT || r == REFUSAL_NOT_FOUND ? inspect(task) : task_take_result(task);
}

/* Pauses a guest that lacks the protection that it asked for. Killing it is left to the operator. */
static int pause_if_denied(Task *task, const Guest *guest) {
    if (guest->confirmation != CONFIRMATION_DENIED || guest->state != GUEST_RUNNING)
        return record_if_due(task, guest);
    log_about(LOG_WARNING, LOG_GUEST(guest), "pausing it, as the hypervisor does not confirm its protection");
    return task_try(task, (Call){.verb = VERB_SUSPEND}, on_suspended);
}

static int on_answered(Task *task) {
    Guest guest;

    if (task->overtaken || (task->call.result < 0 && ++((Sync *)task)->questions < QUESTIONS_MAX))
        return inspect(task);
    /* A guest that is busy or stopping is shown as unprotected until its next sync. */
    if (task->call.result != 0) {
        log_result_about(LOG_WARNING, LOG_UUID(&task->uuid), &task->call.error, task->call.result,
                         "cannot ask the hypervisor");
        return ledger_find_claim(task->core->ledger, &task->uuid, &guest, &task->call.error) == 0
                   ? record_if_due(task, &guest)
                   : finish(task);
    }

    int r = launch_store_answer(task, &guest);
    return r != 0 ? r : pause_if_denied(task, &guest);
}

static int confirm_if_due(Task *task) {
    Guest guest;
    Call call;

    int r = ledger_find_claim(task->core->ledger, &task->uuid, &guest, &task->error);
    if (r < 0)
        return r;
    if (r != 0 || !guest.managed || !guest_runs(&guest) ||
        guest.protection.choice.mechanism == MECHANISM_NONE)
        return finish(task);
    if (guest.confirmation != CONFIRMATION_PENDING)
        return pause_if_denied(task, &guest);
    r = launch_ask_confirmation(task, &guest, &call);
    return r != 0 ? r : task_try(task, call, on_answered);
}

/* Logs an event if a running guest can no longer start, as nobody would notice until its next start. */
static int store_definition(Task *task, const Guest *guest) {
    Ledger *ledger = task->core->ledger;
    _cleanup_free_ char *earlier = NULL;
    Guest claim;

    int r = ledger_read_definition_problem(ledger, &guest->uuid, &earlier, &task->error);
    if (r == 0)
        r = ledger_define(ledger, guest, &task->error);
    if (r == 0 && *guest->problem && !streq_ptr(earlier, guest->problem) &&
        (r = ledger_find_claim(ledger, &guest->uuid, &claim, &task->error)) == 0 && guest_runs(&claim))
        event_log_add(task->core, &(Event){.kind = "unstartable",
                                           .uuid = guest->uuid.text,
                                           .name = guest->name,
                                           .tenant = claim.tenant,
                                           .detail = guest->problem});
    return r < 0 ? r : confirm_if_due(task);
}

static int store_oversized(Task *task) {
    Guest guest = {.uuid = task->uuid, .managed = true};

    int r = ledger_find_guest(task->core->ledger, &task->uuid, &guest, &task->error);
    if (r < 0)
        return r;
    guest.protection = (Protection){0};
    TEXT_COPY(guest.name, task->info.managed_name);
    TEXT_COPY(guest.problem, DOMAIN_OVERSIZED);
    return store_definition(task, &guest);
}

static int store_unrenderable(Task *task, const Error *cause) {
    Guest guest;

    guest_init(&guest, task->info.stored.domain, NULL);
    guest_set_problem(&guest, &cause->reasons);
    return store_definition(task, &guest);
}

static int on_redefined(Task *task) {
    Sync *sync = (Sync *)task;
    int r = task->call.result;

    if (r == 0 || r == REFUSAL_BUSY || r == REFUSAL_NOT_FOUND) {
        free(sync->replaced_xml);
        sync->replaced_xml = r == 0 ? TAKE_PTR(task->info.stored.xml) : NULL;
        return inspect(task);
    }
    if (r == REFUSAL_UNREACHABLE)
        return task_take_result(task);

    log_result_about(LOG_WARNING, LOG_UUID(&task->uuid), &task->call.error, r,
                     "libvirt refuses its rendered XML");
    return store_unrenderable(task, &task->call.error);
}

/* Detects libvirt turning rendered XML back into the old. Each try causes an event, so it would never end. */
static bool rendering_is_futile(Sync *sync, const char *xml) {
    StringList *unrenderable = &sync->task.core->unrenderable;

    if (streq_ptr(xml, sync->replaced_xml) && ++sync->fruitless == REDEFINITIONS_MAX - 1)
        string_list_add(unrenderable, xml);
    return string_list_contains(unrenderable, xml);
}

static int sync_definition(Task *task) {
    const Rendering *rendering = &task->admission.rendering;
    Candidate *stored = &task->info.stored;
    Sync *sync = (Sync *)task;
    Guest guest;

    if (task->info.managed_name)
        return store_oversized(task);
    if (!candidate_is_managed(stored)) {
        int r = ledger_undefine(task->core->ledger, &task->uuid, &task->error);
        return r != 0 ? r : confirm_if_due(task);
    }
    if (stored->result > 0)
        return store_unrenderable(task, &stored->error);

    int r = launch_judge(task->core, stored, sync->render_mode, &task->admission, &task->error);
    if (r != 0)
        return r;
    if (rendering_differs(rendering) && !rendering_is_futile(sync, stored->xml) &&
        sync->redefinitions++ < REDEFINITIONS_MAX) {
        log_rendering(stored->domain, &task->admission);
        return task_try(task, (Call){.verb = VERB_REDEFINE, .define = {rendering->xml, stored->xml}},
                        on_redefined);
    }

    guest_init(&guest, stored->domain, &task->admission.verdict);
    if (rendering->changes.count > 0)
        TEXT_COPY(guest.problem, "libvirt does not keep the rendered XML, so the guest cannot start");
    return store_definition(task, &guest);
}

static int on_inspected(Task *task) {
    if (task->overtaken)
        return inspect(task);

    int r = sync_claim(task->core, &task->uuid, &task->info, &task->error);
    return r != 0 ? r : sync_definition(task);
}

static int inspect(Task *task) {
    return task_inspect_with(task, INSPECT_AND_CHECK, on_inspected);
}

static int begin(Task *task) {
    return !((Sync *)task)->job && runtime_check_is_stuck(task->core, &task->uuid) ? finish(task)
                                                                                   : inspect(task);
}

static void sync_free(Task *task) {
    free(((Sync *)task)->replaced_xml);
    launch_record_done(&((Sync *)task)->record);
}

static const TaskType sync_type = {.size = sizeof(Sync), .begin = begin, .fail = give_up, .free = sync_free};

/* Reuses a sync that has not begun, because it will see every change made so far. */
static Sync *find_or_add(Core *core, const Uuid *uuid, bool for_job) {
    FOREACH_TASK_OF (task, core, uuid)
        if (task->type == &sync_type && !task->begun && task->next == begin &&
            !(for_job && ((Sync *)task)->job))
            return (Sync *)task;

    Sync *sync = task_new(core, &sync_type, uuid);
    if (sync)
        sync->render_mode = ADMIT_STORED_DEFINITION;
    core->comparison_due |= !sync;
    return sync;
}

void sync_request(Core *core, const Uuid *uuid, AdmissionMode render_mode) {
    Sync *sync = find_or_add(core, uuid, false);

    if (sync && render_mode != ADMIT_STORED_DEFINITION)
        sync->render_mode = render_mode;
    task_advance(core, *uuid);
}

int sync_for_job(Task *job, Step next) {
    Sync *sync = find_or_add(job->core, &job->uuid, true);

    job->settling = true;
    if (!sync) {
        job->call.result = -ENOMEM;
        return next(job);
    }
    sync->job = job;
    return task_park(job, TASK_FOREVER, next);
}

bool sync_is_running(const Core *core, uint64_t up_to_serial) {
    const Task *task;

    TAILQ_FOREACH (task, &core->tasks, link)
        if (task->type == &sync_type && task->begun && task->serial <= up_to_serial)
            return true;
    return false;
}
