/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/observe.h"

#include "daemon/audit.h"
#include "daemon/launch.h"
#include "daemon/ledger/effects.h"
#include "daemon/log.h"
#include "daemon/sync.h"
#include "lib/base/clock.h"
#include "lib/domain/effect.h"

int observe_note_launch(Manager *manager, const Domain *domain, Choice choice, Error *error) {
    _cleanup_(stored_effect_done) StoredEffect effect = {.asked = effect_asked(domain, choice)};

    return effects_store(manager->ledger, &domain->uuid, &effect, error);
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

static int store_answers(Manager *manager, const Uuid *uuid, const char *reply, Error *error) {
    _cleanup_json_ json_t *answers = json_loads(reply, 0, NULL), *before = NULL;
    _cleanup_(stored_effect_done) StoredEffect effect = {0};
    RangeSet ranges;
    Guest guest;
    json_t *row;
    size_t i;

    int r = answers ? ledger_find_claim(manager->ledger, uuid, &guest, error) : -ENOMEM;
    if (r == 0)
        r = effects_read(manager->ledger, uuid, &effect, error);
    if (r == 0)
        r = ledger_read_ranges(manager->ledger, uuid, &ranges, error);
    if (r != 0 || !effect.asked)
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

/* A failure here does not fail a job whose guest runs. The next round asks again. */
static int on_answered(Operation *operation, VirtCall *call) {
    if (operation->overtaken)
        return sync_settle(operation, NULL);

    int r = call->result != 0
                ? call->result
                : store_answers(operation->manager, &operation->uuid, call->reply, &call->error);
    if (r != 0)
        log_result_about(LOG_WARNING, LOG_UUID(&operation->uuid), &call->error, r,
                         "cannot tell what is in effect");
    return operation_finish(operation);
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
    if (!effect.asked || effect.time_usec > manager->observations_expired_usec)
        return operation_finish(operation);

    _cleanup_json_ json_t *questions = effect_questions(effect.asked);
    _cleanup_free_ char *text = json_dumps(questions, JSON_COMPACT);
    return text ? operation_call(operation, VIRT_QUESTION, text, NULL, on_answered) : -ENOMEM;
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
