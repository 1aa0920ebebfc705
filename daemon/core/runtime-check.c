/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/runtime-check.h"

#include "daemon/core/event-log.h"
#include "daemon/core/log.h"
#include "daemon/ledger/launches.h"
#include "daemon/ledger/usage.h"
#include "lib/base/clock.h"
#include "lib/domain/runtime-check.h"

#define ANSWER_PATIENCE_SEC 10.0
/* Each hung QEMU blocks a worker thread, and some threads must stay free to kill it. */
#define CHECKS_AT_ONCE 2

/* A hung QEMU never answers, so a check can outlive the sync that began it. */
typedef struct RuntimeCheck {
    Core *core;
    Call call;
    Inquiry inquiry;
    uint64_t launch;
    Task *waiting;
    bool sent;
    bool sync_put_off;
    TAILQ_ENTRY(RuntimeCheck) link;
} RuntimeCheck;

static void check_free(RuntimeCheck *check) {
    inquiry_done(&check->inquiry);
    error_done(&check->call.error);
    free(check);
}

static bool differed(json_t *earlier, json_t *row) {
    FOREACH_ELEMENT (other, earlier)
        if (member_is(other, "name", member_text(row, "name")))
            return effect_row_is(other, EFFECT_DIFFERS);
    return false;
}

static int store_answers(const RuntimeCheck *check, Error *error) {
    _cleanup_(stored_check_done) StoredCheck stored = {0};
    const Uuid *uuid = &check->call.uuid;
    Core *core = check->core;
    Guest guest;

    int r = ledger_find_claim(core->ledger, uuid, &guest, error);
    if (r == 0)
        r = runtime_checks_read(core->ledger, uuid, &stored, error);
    if (r != 0 || !stored.asked || guest.launches != check->launch)
        return MIN_OF(r, 0);

    _cleanup_json_ json_t *before = stored.rows;
    stored.rows = json_incref(check->inquiry.rows);
    stored.time_usec = clock_usec(CLOCK_BOOTTIME);
    r = runtime_checks_store(core->ledger, uuid, &stored, error);
    FOREACH_ELEMENT (row, stored.rows)
        if (r == 0 && effect_row_is(row, EFFECT_DIFFERS) && !differed(before, row))
            event_log_guest(core, &guest, "not-in-effect", "%s: asked for %s, but got %s",
                            member_text(row, "name"), member_text(row, "asked"),
                            member_text(row, "reported"));
    return r;
}

static void send_oldest(Core *core) {
    RuntimeCheck *check = TAILQ_FIRST(&core->runtime_checks);

    for (size_t place = 0; check && place < CHECKS_AT_ONCE; place++, check = TAILQ_NEXT(check, link))
        if (!check->sent) {
            check->sent = true;
            core->submit(core->worker, &check->call);
        }
}

/* A failed check is only logged. It does not fail the job that started the guest, and is tried again. */
static void on_answered(Call *call) {
    RuntimeCheck *check = call->userdata;
    Task *waiting = check->waiting;
    Core *core = check->core;

    int r = call->result != 0 ? call->result : store_answers(check, &call->error);
    if (r != 0)
        log_result_about(LOG_WARNING, LOG_UUID(&call->uuid), &call->error, r,
                         "cannot tell what is in effect");
    if (check->sync_put_off)
        string_list_add(&core->deferred_syncs, call->uuid.text);
    TAILQ_REMOVE(&core->runtime_checks, check, link);
    check_free(check);
    send_oldest(core);
    if (waiting)
        task_resume(waiting);
}

void runtime_check_stop_waiting(Task *task) {
    RuntimeCheck *check;

    TAILQ_FOREACH (check, &task->core->runtime_checks, link)
        if (check->waiting == task) {
            log_about(LOG_WARNING, LOG_UUID(&task->uuid), "QEMU has not said within %.0f s what is in effect",
                      ANSWER_PATIENCE_SEC);
            check->waiting = NULL;
        }
}

static bool is_being_checked(const Core *core, const Guest *guest) {
    const RuntimeCheck *check;

    TAILQ_FOREACH (check, &core->runtime_checks, link)
        if (uuid_equal(&check->call.uuid, &guest->uuid) && check->launch == guest->launches)
            return true;
    return false;
}

int runtime_check_if_due(Task *task, Step next) {
    _cleanup_(stored_check_done) StoredCheck stored = {0};
    Core *core = task->core;
    Inquiry inquiry = {.target = core->target};
    Guest guest;

    int r = ledger_find_claim(core->ledger, &task->uuid, &guest, &task->error);
    if (r == 0 && guest_runs(&guest))
        r = runtime_checks_read(core->ledger, &task->uuid, &stored, &task->error);
    if (r < 0)
        return r;
    if (!stored.asked || stored.time_usec > core->checks_expired_usec || is_being_checked(core, &guest))
        return next(task);

    r = ledger_read_ranges(core->ledger, &task->uuid, &inquiry.ranges, &task->error);
    RuntimeCheck *check = r == 0 ? malloc(sizeof(RuntimeCheck)) : NULL;
    if (!check)
        return r != 0 ? r : -ENOMEM;
    inquiry.asked = TAKE_PTR(stored.asked);
    *check = (RuntimeCheck){core, .inquiry = inquiry, .launch = guest.launches, .waiting = task};
    check->call = (Call){VERB_INQUIRE,
                         .uuid = task->uuid,
                         .ask = target_hypervisor(core->target)->observe,
                         .inquiry = &check->inquiry,
                         .done = on_answered,
                         .userdata = check};
    TAILQ_INSERT_TAIL(&core->runtime_checks, check, link);
    send_oldest(core);
    return task_sleep(task, ANSWER_PATIENCE_SEC, next);
}

bool runtime_check_is_stuck(Core *core, const Uuid *uuid) {
    RuntimeCheck *check;

    TAILQ_FOREACH (check, &core->runtime_checks, link)
        if (uuid_equal(&check->call.uuid, uuid) && check->sent && !check->waiting) {
            check->sync_put_off = true;
            return true;
        }
    return false;
}

int runtime_check_refuse_stuck(Task *task) {
    return runtime_check_is_stuck(task->core, &task->uuid)
               ? refuse(&task->error, REFUSAL_BUSY, "its QEMU does not answer, and may be hung")
               : 0;
}

void runtime_check_say_unanswered(Core *core, StringList *lines) {
    _cleanup_(error_done) Error ignored = {0};
    RuntimeCheck *check;
    Guest guest;

    TAILQ_FOREACH (check, &core->runtime_checks, link)
        if (ledger_find_claim(core->ledger, &check->call.uuid, &guest, &ignored) == 0)
            string_list_say(lines, "the QEMU of %s has not said what is in effect, and may be hung",
                            guest.name);
}

void runtime_check_drop_all(Core *core) {
    for (RuntimeCheck *check = TAILQ_FIRST(&core->runtime_checks), *next; check; check = next) {
        next = TAILQ_NEXT(check, link);
        check_free(check);
    }
    TAILQ_INIT(&core->runtime_checks);
}
