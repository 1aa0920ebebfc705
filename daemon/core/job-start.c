/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/job-start.h"

#include "daemon/core/event-log.h"
#include "daemon/core/host.h"
#include "daemon/core/launch.h"
#include "daemon/core/log.h"
#include "daemon/core/reservation.h"
#include "daemon/core/sync.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/domain/tenant-name.h"

#define ATTEMPTS_MAX 3
#define REBOOT_WINDOW_SEC 600
#define EXIT_POLL_SEC 0.1
#define EXIT_POLLS_MAX 600

typedef struct Start {
    Job job;
    Candidate *given;   /* the domain to define, or NULL to start the one that libvirt has */
    char *request;      /* the XML as submitted, to recognize a retry */
    Candidate reserved; /* the XML of the guest's reservation */
    bool only_define;
    bool paused;
    uint64_t launch; /* the number of the launch to resume */
    unsigned attempts;
    uint64_t reserved_until_usec;

    bool defined;
    uint64_t launched_usec;
    unsigned domain_id; /* libvirt's ID for the launch that this job made, or 0 */
    int veto;
    Error veto_error;
} Start;

static int inspect(Task *task);

/* Undoes new XML's takeover of a reservation. If the old XML no longer fits, the new one keeps it. */
static int restore_reservation(Task *task) {
    _cleanup_(error_done) Error ignored = {0};
    Start *start = (Start *)task;
    Guest guest;

    int r = ledger_find_claim(task->core->ledger, &task->uuid, &guest, &ignored);
    admission_done(&task->admission);
    if ((r == REFUSAL_NOT_FOUND || (r == 0 && guest.state == GUEST_RESERVED)) &&
        launch_admit(task->core, &start->reserved, ADMIT_RESERVATION, &task->admission, &ignored) == 0) {
        Claim claim = claim_from_verdict(start->reserved.domain, &task->admission.verdict);

        claim.request = start->reserved.xml;
        claim.guest.expires_usec = start->reserved_until_usec;
        lifecycle_claim(task->core, ON_RESERVE, &claim, &ignored);
    }
    return job_settle(task);
}

static int undo_claim(Task *task) {
    const Start *start = (Start *)task;

    return start->given && start->reserved.xml ? sync_for_job(task, restore_reservation) : job_settle(task);
}

/* A failed job must change nothing, so this restores the earlier definition or removes the new one. */
static int undo_definition(Task *task) {
    const char *earlier = task->info.stored.xml;

    if (!((Start *)task)->defined)
        return undo_claim(task);
    return task_try(
        task, earlier ? (Call){.verb = VERB_DEFINE, .define.xml = earlier} : (Call){.verb = VERB_UNDEFINE},
        undo_claim);
}

static int undo_launch(Task *task) {
    unsigned id = ((Start *)task)->domain_id;

    return id != 0 ? task_try(task, (Call){.verb = VERB_DESTROY, .domain_id = id}, undo_definition)
                   : undo_definition(task);
}

static int on_started(Task *task) {
    const Start *start = (Start *)task;

    if (start->domain_id != 0) {
        task->core->counters.launches++;
        task->core->counters.launch_usec += clock_usec(CLOCK_MONOTONIC) - start->job.begun_usec;
    }
    return job_settle(task);
}

static int on_answered(Task *task) {
    Start *start = (Start *)task;
    Guest guest;

    int r = launch_store_answer(task, &guest);
    if (r != 0)
        return r;
    if (guest.confirmation != CONFIRMATION_CONFIRMED)
        return refuse(
            &task->error, REFUSAL_UNSUPPORTED,
            "the hypervisor does not confirm %s, so the guest was not allowed to run; check any <emulator>. It "
            "answered: %.300s",
            variant_names[guest.protection.choice.variant], task->inquiry.answer);

    /* From here on the guest may have run, so a later failure must not destroy it. */
    start->job.undo = NULL;
    return start->paused ? on_started(task) : task_call(task, (Call){.verb = VERB_RESUME}, on_started);
}

static int confirm(Task *task) {
    Guest guest;
    Call call;

    int r = ledger_find_claim(task->core->ledger, &task->uuid, &guest, &task->error);
    if (r == REFUSAL_NOT_FOUND)
        return refuse(&task->error, REFUSAL_CONFLICT,
                      "the guest was stopped while it started; start it again");
    if (r == 0 && !guest_is_active(&guest))
        return refuse(
            &task->error, REFUSAL_UNSUPPORTED,
            "libvirt did not run nsev-hook, so nothing guards this host's guests; check that it is in "
            "/etc/libvirt/hooks/%s.d, and restart libvirtd",
            target_hypervisor(task->core->target)->driver->name);
    if (r == 0)
        r = launch_ask_confirmation(task, &guest, &call);
    return r != 0 ? r : task_call(task, call, on_answered);
}

static int on_launched(Task *task) {
    Start *start = (Start *)task;

    if (task->call.result != 0 && start->veto != 0) {
        string_list_extend(&task->error.reasons, &start->veto_error.reasons);
        return start->veto;
    }
    start->domain_id = task->call.domain_id;
    if (task->call.result == 0)
        return confirm(task);
    host_note_launch_failure(task->core, task->admission.verdict.protection.choice, &task->call.error);
    return task_take_result(task);
}

void job_note_veto(Core *core, const Uuid *uuid, int r, const Error *error) {
    Start *start = (Start *)task_find_job(core, uuid);

    if (!start || start->job.task.next != on_launched || start->veto != 0)
        return;
    start->veto = r;
    string_list_extend(&start->veto_error.reasons, &error->reasons);
}

/* libvirt quotes QEMU's log as it is when QEMU ends, and by then the error may not have reached that. */
static void add_first_error(Call *call) {
    const Start *start = call->userdata;
    const Hypervisor *hypervisor = target_hypervisor(start->job.task.target);

    if (call->result == 0 || !hypervisor->first_error)
        return;

    _cleanup_free_ char *cause =
        hypervisor->first_error(start->job.order.name, &call->uuid, start->launched_usec);
    if (!cause)
        return;
    FOREACH_STRING (reason, &call->error.reasons)
        if (strstr(*reason, cause))
            return;

    StringList reasons = {0};
    string_list_add(&reasons, cause);
    string_list_extend(&reasons, &call->error.reasons);
    string_list_done(&call->error.reasons);
    call->error.reasons = reasons;
}

static int launch(Task *task) {
    ((Start *)task)->launched_usec = clock_usec(CLOCK_REALTIME);
    return task_try(task, (Call){.verb = VERB_START_PAUSED, .work = add_first_error}, on_launched);
}

static int on_redefined(Task *task) {
    if (task->call.result == REFUSAL_BUSY && ++((Start *)task)->attempts < ATTEMPTS_MAX)
        return inspect(task);
    return task->call.result != 0 ? task_take_result(task) : launch(task);
}

static int on_defined(Task *task) {
    Start *start = (Start *)task;

    start->defined = true;
    return start->only_define ? job_settle(task) : launch(task);
}

static int admit(Start *start, Candidate *candidate) {
    Task *task = &start->job.task;

    int r = launch_admit(task->core, candidate, start->only_define ? ADMIT_DEFINITION : ADMIT_NOW,
                         &task->admission, &task->error);
    string_list_extend(&start->job.changes, &task->admission.rendering.changes);
    string_list_extend(&start->job.warnings, &task->admission.verdict.warnings);
    if (r != 0)
        event_log_refusal(task->core, candidate->domain, r, &task->error);
    if (r != 0 || start->only_define)
        return r;

    /* Claim now, so that the chosen mechanism still has room when libvirt runs the prepare hook. */
    Claim claim = claim_from_verdict(candidate->domain, &task->admission.verdict);
    claim.request = start->request;
    return lifecycle_claim(task->core, ON_HOLD, &claim, &task->error);
}

static int start_active(Task *task) {
    Guest guest;

    if (task->info.state != DOMAIN_RUNNING && task->info.state != DOMAIN_PAUSED)
        return refuse(&task->error, REFUSAL_BUSY,
                      "the guest is starting or stopping; try again when that has ended");

    int r = ledger_find_claim(task->core->ledger, &task->uuid, &guest, &task->error);
    if (r < 0)
        return r;
    if (r != 0 || !guest_is_active(&guest) || guest.protection.choice.mechanism == MECHANISM_NONE)
        return refuse(&task->error, REFUSAL_CONFLICT,
                      "the guest is running already, but without protection; stop it, and start it again");

    /* If nsevd died during a start, it left the guest paused. Confirm its protection, then resume it. */
    if (task->info.state == DOMAIN_PAUSED)
        return confirm(task);
    if (((Start *)task)->paused)
        return refuse(&task->error, REFUSAL_CONFLICT,
                      "the guest is running already; stop it, and start it paused");
    if (guest.confirmation == CONFIRMATION_CONFIRMED)
        return job_settle(task);
    ((Start *)task)->paused = true; /* so that nothing is resumed */
    return confirm(task);
}

static int create_again(Start *start) {
    Task *task = &start->job.task;
    _cleanup_free_ char *earlier = NULL;

    int r = ledger_read_request(task->core->ledger, &task->uuid, &earlier, &task->error);
    if (r == 0 && !streq_ptr(earlier, start->request))
        r = refuse(&task->error, REFUSAL_CONFLICT,
                   "a guest with UUID %s is running already, under a different request; stop it first",
                   task->uuid.text);
    return r != 0 ? r : start_active(task);
}

static int define_and_launch(Start *start, Candidate *candidate) {
    Task *task = &start->job.task;

    if (task->info.live.xml)
        string_list_say(&start->job.warnings, STAYS_UNTIL_NEXT_START);

    int r = admit(start, candidate);
    return r != 0 ? r
                  : task_call(task, (Call){.verb = VERB_DEFINE, .define.xml = task->admission.rendering.xml},
                              on_defined);
}

static int launch_stored(Start *start) {
    Task *task = &start->job.task;
    const Rendering *rendering = &task->admission.rendering;

    if (!candidate_is_managed(&task->info.stored))
        return refuse(&task->error, REFUSAL_NOT_FOUND,
                      "the guest is no longer defined as nsev's; define it again");

    int r = admit(start, &task->info.stored);
    if (r != 0 || !rendering_differs(rendering))
        return r != 0 ? r : launch(task);
    return task_try(task, (Call){.verb = VERB_REDEFINE, .define = {rendering->xml, task->info.stored.xml}},
                    on_redefined);
}

static bool asks_the_same(const Domain *a, const Domain *b) {
    for (RequestField field = 0; field < _REQUEST_FIELD_MAX; field++)
        if (!streq(request_get(&a->request, field), request_get(&b->request, field)))
            return false;
    return streq(a->name, b->name) && a->size.memory_mib == b->size.memory_mib &&
           a->size.vcpus == b->size.vcpus;
}

/* Starts the reserved XML. A stored definition with the same request is kept, as it may have later edits. */
static int launch_reserved(Start *start) {
    const Candidate *stored = &start->job.task.info.stored;
    const Domain *reserved = start->reserved.domain;
    Error *error = &start->job.task.error;

    if (start->reserved.result != 0)
        return candidate_result(&start->reserved, error);
    if (stored->xml && (!candidate_is_managed(stored) ||
                        !tenant_equal(stored->domain->request.tenant, reserved->request.tenant)))
        return refuse(error, REFUSAL_CONFLICT,
                      "libvirt has somebody else's domain with the reserved UUID; cancel the reservation");
    return stored->xml &&
                   (start->reserved_until_usec == EXPIRES_NEVER || asks_the_same(stored->domain, reserved))
               ? launch_stored(start)
               : define_and_launch(start, &start->reserved);
}

static int on_inspected(Task *task) {
    Start *start = (Start *)task;
    const DomainInfo *info = &task->info;

    if (task->overtaken)
        return inspect(task);

    /* Root may replace a definition that is too large to read, so that there is a way to repair it. */
    int r = start->only_define && start->job.order.caller.privileged ? 0 : task_require_xml(task);
    if (r == 0)
        r = job_check_owner(&start->job);
    if (r != 0)
        return r;

    if (start->only_define)
        return define_and_launch(start, start->given);
    if (info->live.xml)
        return start->given ? create_again(start) : start_active(task);
    if (info->saved.xml && !candidate_is_managed(&info->saved))
        return refuse(&task->error, REFUSAL_CONFLICT,
                      "the guest has a saved state, in which it has no protection; discard "
                      "that with 'virsh managedsave-remove', or keep it with 'nsevctl disown'");
    if (start->given)
        return define_and_launch(start, start->given);
    return start->reserved.xml ? launch_reserved(start) : launch_stored(start);
}

static int inspect(Task *task) {
    ((Job *)task)->undo = undo_launch;
    return task_inspect_with(task, INSPECT_SAVED | (((Start *)task)->given ? 0 : INSPECT_AND_CHECK),
                             on_inspected);
}

static void read_reservation(Call *call) {
    Start *start = call->userdata;

    candidate_parse(&start->reserved, "reservation");
    candidate_check(&start->reserved, start->job.task.target);
}

static int begin_start(Task *task) {
    Start *start = (Start *)task;
    Guest guest;

    int r = ledger_find_claim(task->core->ledger, &task->uuid, &guest, &task->error);
    if (r == 0 && !start->only_define && (start->reserved_until_usec = guest.expires_usec) > 0)
        r = ledger_read_request(task->core->ledger, &task->uuid, &start->reserved.xml, &task->error);
    if (r < 0)
        return r;
    return start->reserved.xml ? task_call(task, (Call){.work = read_reservation}, inspect) : inspect(task);
}

static int on_inspected_for_resume(Task *task) {
    Guest guest;

    int r = task_require_xml(task);
    if (r == 0)
        r = job_check_owner((Job *)task);
    if (r == 0)
        r = launch_check_present(task->core, &task->uuid, ((Start *)task)->launch, &guest, &task->error);
    return r != 0 ? r : start_active(task);
}

static int begin_resume(Task *task) {
    return task_inspect(task, on_inspected_for_resume);
}

int job_check_relaunch_limit(Task *task, const char *consequence) {
    uint64_t recent = 0;

    int r = events_count_recent(task->core->ledger, &task->uuid, "relaunched", REBOOT_WINDOW_SEC, &recent,
                                &task->error);
    if (r == 0 && recent >= task->core->target->settings.limits.relaunches)
        r = refuse(&task->error, REFUSAL_POLICY,
                   "the guest has rebooted %" PRIu64 " times in ten minutes, %s", recent, consequence);
    return r;
}

static int begin_relaunch(Task *task);

static int on_inspected_for_relaunch(Task *task) {
    const Candidate *stored = &task->info.stored;
    Start *start = (Start *)task;

    if (!candidate_is_managed(stored) || !domain_restarts_at_reboot(stored->domain))
        return job_settle(task);
    if (domain_is_active(&task->info))
        return ++start->attempts < EXIT_POLLS_MAX ? task_park(task, EXIT_POLL_SEC, begin_relaunch)
                                                  : job_settle(task);

    int r = job_check_relaunch_limit(task, "so it stays off; start it by hand");
    if (r != 0)
        return r;
    event_log_add(task->core, &(Event){.kind = "relaunched",
                                       .uuid = task->uuid.text,
                                       .name = start->job.order.name,
                                       .tenant = start->job.order.tenant});
    start->attempts = 0;
    return inspect(task);
}

static int begin_relaunch(Task *task) {
    return task_inspect(task, on_inspected_for_relaunch);
}

static void start_free(Task *task) {
    Start *start = (Start *)task;

    free(start->request);
    candidate_done(&start->reserved);
    error_done(&start->veto_error);
    job_free(task);
}

static const TaskType start_type = {JOB_TYPE(Start, begin_start), .free = start_free};
static const TaskType resume_type = {JOB_TYPE(Start, begin_resume), .free = start_free};
static const TaskType relaunch_type = {JOB_TYPE(Start, begin_relaunch), .free = start_free,
                                       .keeps_claim = true};

int job_create(Core *core, JobOrder *order, Candidate *candidate, bool run, bool paused, Error *error) {
    Start wanted = {.given = candidate, .only_define = !run, .paused = paused};
    const Domain *domain = candidate->domain;

    order->uuid = domain->uuid;
    TEXT_COPY(order->name, domain->name);
    TEXT_COPY(order->tenant, domain->request.tenant);

    int r = reservation_check_newcomer(core, &order->caller, domain, error);
    if (r == 0)
        r = xml_format(domain->doc, &wanted.request);
    if (r == 0 && (r = job_submit(core, &start_type, run ? "create" : "define", order, &wanted, error)) != 0)
        free(wanted.request);
    return r;
}

int job_start(Core *core, JobOrder *order, bool paused, Error *error) {
    return job_submit(core, &start_type, "start", order, &(Start){.paused = paused}, error);
}

int job_resume(Core *core, JobOrder *order, uint64_t launch, Error *error) {
    return job_submit(core, &resume_type, "launch resume", order, &(Start){.launch = launch}, error);
}

void job_relaunch(Core *core, const Uuid *uuid) {
    _cleanup_(error_done) Error error = {0};
    const Task *job = task_find_job(core, uuid);
    Guest guest;

    /* QEMU can report one reboot twice, for example when libvirt resets a guest that has crashed. */
    if ((job && job->type == &relaunch_type) || ledger_find_guest(core->ledger, uuid, &guest, &error) != 0 ||
        guest.protection.choice.variant < VARIANT_ES)
        return;

    JobOrder order = job_order_for(&guest, &own_caller);
    order.by_nsevd = true;

    int r = job_submit(core, &relaunch_type, "relaunch", &order, &(Start){0}, &error);
    if (r != 0)
        log_result_about(LOG_NOTICE, LOG_GUEST(&guest), &error, r, "not relaunching it");
}
