/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/observe.h"

#include "daemon/audit.h"
#include "daemon/launch.h"
#include "daemon/ledger/effects.h"
#include "daemon/log.h"
#include "daemon/sync.h"
#include "lib/base/clock.h"
#include "lib/domain/runtime-check.h"

#define ANSWER_PATIENCE_SEC 10.0
/* A question to a hung QEMU keeps one of the worker's threads until that QEMU is killed, which takes another.
 */
#define QUESTIONS_AT_ONCE 2

/* A hung QEMU never answers, so a question can outlive the operation that asked it. */
typedef struct Question {
    Manager *manager;
    Uuid uuid;
    uint64_t launch;
    Operation *waiting;
    VirtCall *unsent;
    bool sync_put_off;
    TAILQ_ENTRY(Question) link;
} Question;

int observe_note_launch(Manager *manager, const Domain *domain, Choice choice, Error *error) {
    _cleanup_(stored_effect_done) StoredEffect effect = {.asked = effect_asked(domain, choice)};

    return effects_store(manager->ledger, &domain->uuid, &effect, error);
}

int observe_note_if_new(Manager *manager, const Domain *domain, Choice choice, Error *error) {
    _cleanup_(stored_effect_done) StoredEffect effect = {0};

    int r = effects_read(manager->ledger, &domain->uuid, &effect, error);
    return r != 0 || effect.asked ? r : observe_note_launch(manager, domain, choice, error);
}

static const char *row_text(json_t *row, const char *key) {
    return json_string_value(json_object_get(row, key));
}

static bool differed(json_t *rows, const char *name) {
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        if (streq_ptr(row_text(row, "name"), name))
            return effect_row_is(row, EFFECT_DIFFERS);
    return false;
}

static int store_answers(const Question *question, const char *reply, Error *error) {
    _cleanup_json_ json_t *answers = json_loads(reply, 0, NULL), *before = NULL;
    _cleanup_(stored_effect_done) StoredEffect effect = {0};
    Manager *manager = question->manager;
    const Uuid *uuid = &question->uuid;
    RangeSet ranges;
    Guest guest;
    json_t *row;
    size_t i;

    int r = answers ? ledger_find_claim(manager->ledger, uuid, &guest, error) : -ENOMEM;
    if (r == 0)
        r = effects_read(manager->ledger, uuid, &effect, error);
    if (r == 0)
        r = ledger_read_ranges(manager->ledger, uuid, &ranges, error);
    if (r != 0 || !effect.asked || guest.launches != question->launch)
        return MIN_OF(r, 0);

    before = effect.rows;
    effect.rows = effect_compare(effect.asked, &ranges, answers, manager->target.rehearse);
    effect.time_usec = clock_usec(CLOCK_BOOTTIME);
    r = effect.rows ? effects_store(manager->ledger, uuid, &effect, error) : -ENOMEM;
    json_array_foreach (effect.rows, i, row)
        if (r == 0 && effect_row_is(row, EFFECT_DIFFERS) && !differed(before, row_text(row, "name")))
            audit_guest(manager, &guest, "not-in-effect", "%s: asked for %s, but got %s",
                        row_text(row, "name"), row_text(row, "asked"), row_text(row, "reported"));
    return r;
}

static void send_oldest(Manager *manager) {
    Question *question;
    size_t place = 0;

    TAILQ_FOREACH (question, &manager->questions, link) {
        if (place++ == QUESTIONS_AT_ONCE)
            break;
        if (question->unsent)
            virt_worker_submit(manager->worker, TAKE_PTR(question->unsent));
    }
}

/* Neither silence nor a failure fails a job whose guest runs. The next round asks again. */
static void stop_waiting(Question *question) {
    Operation *operation = TAKE_PTR(question->waiting);

    if (!operation)
        return;
    ev_timer_stop(question->manager->loop, &operation->timer);
    operation_finish(operation);
}

static void on_answered(VirtCall *call) {
    _cleanup_free_ Question *question = call->userdata;
    Manager *manager = question->manager;

    int r = call->result != 0 ? call->result : store_answers(question, call->reply, &call->error);
    if (r != 0)
        log_result_about(LOG_WARNING, LOG_UUID(&question->uuid), &call->error, r,
                         "cannot tell what is in effect");
    TAILQ_REMOVE(&manager->questions, question, link);
    send_oldest(manager);
    if (question->sync_put_off)
        sync_request(manager, &question->uuid, ADMIT_STORED_DEFINITION);
    stop_waiting(question);
}

static void on_silence(_unused_ struct ev_loop *loop, ev_timer *timer, _unused_ int events) {
    Question *question = timer->data;

    log_about(LOG_WARNING, LOG_UUID(&question->uuid), "QEMU has not said within %.0f s what is in effect",
              ANSWER_PATIENCE_SEC);
    stop_waiting(question);
}

static bool is_being_asked(const Manager *manager, const Guest *guest) {
    const Question *question;

    TAILQ_FOREACH (question, &manager->questions, link)
        if (uuid_equal(&question->uuid, &guest->uuid) && question->launch == guest->launches)
            return true;
    return false;
}

static int ask(Operation *operation, const Guest *guest, json_t *asked) {
    _cleanup_json_ json_t *commands = effect_questions(asked);
    _cleanup_free_ char *text = json_dumps(commands, JSON_COMPACT);
    VirtCall *call = text ? virt_call_new(VIRT_QUESTION, &guest->uuid, text, NULL) : NULL;
    Question *question = call ? malloc(sizeof(Question)) : NULL;
    Manager *manager = operation->manager;

    if (!question) {
        virt_call_free(call);
        return -ENOMEM;
    }
    *question = (Question){.manager = manager,
                           .uuid = guest->uuid,
                           .launch = guest->launches,
                           .waiting = operation,
                           .unsent = call};
    TAILQ_INSERT_TAIL(&manager->questions, question, link);
    call->done = on_answered;
    call->userdata = question;
    manager_start_timer(manager, &operation->timer, on_silence, question, ANSWER_PATIENCE_SEC);
    send_oldest(manager);
    return 0;
}

int observe_if_due(Operation *operation) {
    _cleanup_(stored_effect_done) StoredEffect effect = {0};
    Manager *manager = operation->manager;
    Guest guest;

    int r = ledger_find_claim(manager->ledger, &operation->uuid, &guest, &operation->error);
    if (r == 0 && guest_runs(&guest))
        r = effects_read(manager->ledger, &operation->uuid, &effect, &operation->error);
    if (r < 0)
        return r;
    if (!effect.asked || effect.time_usec > manager->observations_expired_usec ||
        is_being_asked(manager, &guest))
        return operation_finish(operation);
    return ask(operation, &guest, effect.asked);
}

bool observe_is_stuck(Manager *manager, const Uuid *uuid) {
    Question *question;

    TAILQ_FOREACH (question, &manager->questions, link)
        if (uuid_equal(&question->uuid, uuid) && !question->unsent && !question->waiting) {
            question->sync_put_off = true;
            return true;
        }
    return false;
}

void observe_say_unanswered(Manager *manager, StringList *lines) {
    _cleanup_(error_done) Error ignored = {0};
    Question *question;
    Guest guest;

    TAILQ_FOREACH (question, &manager->questions, link)
        if (ledger_find_claim(manager->ledger, &question->uuid, &guest, &ignored) == 0)
            string_list_say(lines, "the QEMU of %s has not said what is in effect, and may be hung",
                            guest.name);
}

void observe_drop_questions(Manager *manager) {
    for (Question *question = TAILQ_FIRST(&manager->questions), *next; question; question = next) {
        next = TAILQ_NEXT(question, link);
        virt_call_free(question->unsent);
        free(question);
    }
    TAILQ_INIT(&manager->questions);
}

void observe_expire(Manager *manager) {
    manager->observations_expired_usec = clock_usec(CLOCK_BOOTTIME);
}

static int add_running(const Guest *guest, void *uuids, _unused_ Error *error) {
    if (guest_runs(guest))
        string_list_add(uuids, guest->uuid.text);
    return 0;
}

static void on_timer(_unused_ struct ev_loop *loop, ev_timer *timer, _unused_ int events) {
    _cleanup_(string_list_done) StringList running = {0};
    _cleanup_(error_done) Error ignored = {0};
    Manager *manager = timer->data;
    Uuid uuid;

    observe_start_timer(manager);
    observe_expire(manager);
    if (manager->link == LINK_UP)
        ledger_list_guests(manager->ledger, add_running, &running, &ignored);
    FOREACH_STRING (text, &running)
        if (uuid_parse(*text, &uuid))
            sync_request(manager, &uuid, ADMIT_STORED_DEFINITION);
}

void observe_start_timer(Manager *manager) {
    manager_start_timer(manager, &manager->observation_timer, on_timer, manager,
                        (double)manager->target.settings.observe_every_sec);
}

int observe_add_status(Manager *manager, const Guest *guest, json_t *status, Error *error) {
    _cleanup_(stored_effect_done) StoredEffect effect = {0};

    int r = guest_runs(guest) ? effects_read(manager->ledger, &guest->uuid, &effect, error) : 0;
    if (r != 0 || !effect.rows)
        return r;

    json_int_t age = (json_int_t)((clock_usec(CLOCK_BOOTTIME) - effect.time_usec) / USEC_PER_SEC);
    return json_object_update_new(status,
                                  json_pack("{s:O, s:I}", "effect", effect.rows, "effect_age_sec", age)) < 0
               ? -ENOMEM
               : 0;
}
