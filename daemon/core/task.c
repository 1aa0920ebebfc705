/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/task.h"

void *task_new(Core *core, const TaskType *type, const Uuid *uuid) {
    Task *task = calloc(1, type->size);

    if (!task)
        return NULL;
    *task =
        (Task){.core = core, .type = type, .uuid = *uuid, .serial = ++core->last_serial, .next = type->begin};
    TAILQ_INSERT_TAIL(&core->tasks, task, link);
    return task;
}

static void task_free(Task *task) {
    task->type->free(task);
    ev_timer_stop(task->core->loop, &task->timer);
    domain_info_done(&task->info);
    admission_done(&task->admission);
    inquiry_done(&task->inquiry);
    error_done(&task->call.error);
    error_done(&task->error);
    free(task);
}

void task_drop_all(Core *core) {
    for (Task *task = TAILQ_FIRST(&core->tasks), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        task_free(task);
    }
    TAILQ_INIT(&core->tasks);
}

static void run_step(Task *task, Step step) {
    /* A step that returns 0 may have freed the task. */
    for (int r; (r = step(task)) != 0; step = task->type->fail)
        keep_first(&task->result, r);
}

void task_advance(Core *core, Uuid uuid) {
    Task *first = NULL;

    FOREACH_TASK_OF (task, core, &uuid) {
        if (!task->parked && task->begun)
            return;
        if (!task->parked && !first)
            first = task;
    }
    if (first) {
        first->begun = true;
        run_step(first, first->next);
    }
}

int task_take_result(Task *task) {
    /* Keep only the first failure's reasons, because later failures usually follow from it. */
    if (task->call.result != 0 && task->result == 0)
        string_list_extend(&task->error.reasons, &task->call.error.reasons);
    return task->call.result;
}

static void on_call_done(Call *call) {
    Task *task = call->userdata;

    run_step(task, call->result == 0 || task->call_may_fail ? task->next : task_take_result);
}

static int submit(Task *task, Call call, bool may_fail, Step next) {
    call.uuid = task->uuid;
    call.done = on_call_done;
    call.userdata = task;
    task->next = next;
    task->call_may_fail = may_fail;
    task->overtaken = false;
    task->target = task->core->target;
    core_submit(task->core, &task->call, call);
    return 0;
}

int task_call(Task *task, Call call, Step next) {
    return submit(task, call, false, next);
}

int task_try(Task *task, Call call, Step next) {
    return submit(task, call, true, next);
}

Call task_inquiry(Task *task, int (*ask)(Inquiry *inquiry), Inquiry inquiry) {
    inquiry_done(&task->inquiry);
    task->inquiry = inquiry;
    task->inquiry.target = task->core->target;
    return (Call){.verb = VERB_INQUIRE, .ask = ask, .inquiry = &task->inquiry};
}

int task_inquire(Task *task, int (*ask)(Inquiry *inquiry), Inquiry inquiry, Step next) {
    return task_call(task, task_inquiry(task, ask, inquiry), next);
}

static void parse_xml(Call *call) {
    DomainInfo *info = call->inspect.ret;

    candidate_parse(&info->stored, LIBVIRT_XML_SOURCE);
    candidate_parse(&info->live, LIBVIRT_XML_SOURCE);
    candidate_parse(&info->saved, LIBVIRT_XML_SOURCE);
    if (info->stored.result < 0 || info->live.result < 0 || info->saved.result < 0)
        keep_first(&call->result, -ENOMEM);
}

static void parse_and_check_xml(Call *call) {
    parse_xml(call);
    candidate_check(&call->inspect.ret->stored, ((Task *)call->userdata)->target);
}

/* If the ledger cannot say, the answer that costs only a wait is the safe one. */
static bool may_be_starting_unseen(Task *task) {
    _cleanup_(error_done) Error ignored = {0};
    Guest guest;

    if (!target_hypervisor(task->core->target)->driver->hides_starts)
        return false;

    int r = ledger_find_claim(task->core->ledger, &task->uuid, &guest, &ignored);
    return r < 0 || (r == 0 && guest_is_active(&guest)) || !task->core->ledger_complete;
}

int task_inspect_with(Task *task, unsigned flags, Step next) {
    domain_info_done(&task->info);
    return task_call(task,
                     (Call){.verb = VERB_INSPECT,
                            .inspect = {&task->info, flags & INSPECT_SAVED, may_be_starting_unseen(task)},
                            .work = flags & INSPECT_AND_CHECK ? parse_and_check_xml : parse_xml},
                     next);
}

int task_require_xml(Task *task) {
    bool oversized = task->info.stored_oversized || task->info.live_oversized;

    return oversized ? refuse(&task->error, REFUSAL_UNFIT, DOMAIN_OVERSIZED) : 0;
}

void task_resume(Task *task) {
    ev_timer_stop(task->core->loop, &task->timer);
    task->parked = task->begun = false;
    task_advance(task->core, task->uuid);
}

DEFINE_TIMER_HANDLER(on_timer) {
    task_resume(timer->data);
}

int task_sleep(Task *task, double seconds, Step next) {
    task->next = next;
    if (seconds >= 0)
        timer_start(task->core->loop, &task->timer, on_timer, task, seconds);
    return 0;
}

int task_park(Task *task, double seconds, Step next) {
    task->parked = true;
    task_sleep(task, seconds, next);
    task_advance(task->core, task->uuid);
    return 0;
}

void task_wake(Core *core, const Uuid *uuid) {
    FOREACH_TASK_OF (task, core, uuid)
        if (task->parked && ev_is_active(&task->timer))
            timer_start(core->loop, &task->timer, on_timer, task, 0);
}

int task_finish(Task *task) {
    Core *core = task->core;
    Uuid uuid = task->uuid;

    TAILQ_REMOVE(&core->tasks, task, link);
    task_free(task);
    task_advance(core, uuid);
    return 0;
}

Task *task_find_job(Core *core, const Uuid *uuid) {
    Task *newest = NULL;

    FOREACH_TASK_OF (task, core, uuid)
        if (task->type->is_job)
            newest = task;
    return newest;
}
