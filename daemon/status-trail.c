/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Events and jobs, as callers see them. */

#include <inttypes.h>

#include "daemon/ledger/trail.h"
#include "daemon/operation.h"
#include "daemon/qemu-log.h"
#include "daemon/status.h"
#include "lib/base/text.h"

#define EVENTS_PER_CALL 1000
#define EVENTS_EXPLAINED 40

typedef struct Reading {
    const Caller *caller;
    json_t *events;
    uint64_t last;
} Reading;

static int add_event(const Event *event, void *userdata) {
    Reading *reading = userdata;
    _cleanup_(string_list_done) StringList details = {0};
    _cleanup_free_ char *name = text_escape(event->name);

    /* A detail may quote a tenant's XML, or the host's policy file. */
    if (caller_acts_for(reading->caller, event->tenant))
        string_list_say_lines(&details, event->detail);
    reading->last = event->sequence;

    /* clang-format off */
    json_t *object = json_pack("{s:I, s:I, s:s, s:s, s:s, s:s, s:o, s:o*, s:s*}",
                               "sequence", (json_int_t)event->sequence,
                               "time_usec", (json_int_t)event->time_usec,
                               "kind", event->kind,
                               "uuid", event->uuid,
                               "name", name,
                               "tenant", event->tenant,
                               "details", json_from_string_list(&details),
                               "job", event->job > 0 ? json_integer((json_int_t)event->job) : NULL,
                               "error", *event->error ? event->error : NULL);
    /* clang-format on */
    return json_array_append_new(reading->events, object) < 0 ? -ENOMEM : 0;
}

int status_of_events(Manager *manager, const Caller *caller, uint64_t after, json_t **ret, Error *error) {
    _cleanup_json_ json_t *events = json_array();
    uint64_t first, last;

    int r = trail_bounds(manager->ledger, &first, &last, error);
    if (r != 0)
        return r;

    /* A number from the future is from a ledger that has since been set aside. */
    Reading reading = {caller, events, MIN_OF(after, last)};
    r = trail_list(manager->ledger, after, EVENTS_PER_CALL, add_event, &reading, error);
    if (r != 0)
        return r;
    *ret = json_pack("{s:O, s:I, s:b, s:b}", "events", events, "sequence", (json_int_t)reading.last, "more",
                     reading.last<last, "gap", after> last || after + 1 < first);
    return *ret ? 0 : -ENOMEM;
}

static const char *job_state(Manager *manager, uint64_t id, const char *last_kind) {
    const Operation *operation;

    if (!streq(last_kind, "job-begun"))
        return streq(last_kind, "job-done") ? "done" : "failed";
    TAILQ_FOREACH (operation, &manager->operations, link)
        if (operation->id == id)
            return "running";
    return "lost";
}

int status_of_job(Manager *manager, const Caller *caller, uint64_t id, json_t **ret, Error *error) {
    _cleanup_json_ json_t *events = json_array();

    int r = trail_list_job(manager->ledger, id, add_event, &(Reading){caller, events, 0}, error);
    if (r != 0)
        return r;
    if (json_array_size(events) == 0)
        return refuse(error, REFUSAL_NOT_FOUND, "there is no job %" PRIu64 ", or it has left the audit trail",
                      id);

    json_t *last = json_array_get(events, json_array_size(events) - 1);
    *ret = json_pack("{s:I, s:s, s:O, s:O, s:O, s:O*}", "job", (json_int_t)id, "state",
                     job_state(manager, id, json_string_value(json_object_get(last, "kind"))), "uuid",
                     json_object_get(last, "uuid"), "name", json_object_get(last, "name"), "details",
                     json_object_get(last, "details"), "error", json_object_get(last, "error"));
    return *ret ? 0 : -ENOMEM;
}

static const char *event_text(json_t *event, const char *key) {
    return json_string_value(json_object_get(event, key));
}

int status_explain(Manager *manager, const Caller *caller, const char *uuid_or_name, json_t **ret,
                   Error *error) {
    _cleanup_json_ json_t *events = json_array(), *status = NULL;
    Guest guest = {0};

    int r = ledger_find_guest(manager->ledger, uuid_or_name, &guest, error);
    if (r == 0)
        r = status_of_guest(manager, caller, &guest, &status, error);
    else if (r == REFUSAL_NOT_FOUND && !uuid_parse(uuid_or_name, &guest.uuid))
        TEXT_COPY(guest.name, uuid_or_name);
    if (r >= 0)
        r = trail_list_guest(manager->ledger, guest.name, &guest.uuid, EVENTS_EXPLAINED, add_event,
                             &(Reading){caller, events, 0}, error);
    if (r != 0)
        return r;

    json_t *last = json_array_get(events, json_array_size(events) - 1);
    if (!status && !last)
        return refuse(error, REFUSAL_NOT_FOUND,
                      "nsev has no guest \"%.255s\", and no event about one; see 'nsevctl list'",
                      uuid_or_name);
    if (!status) {
        TEXT_COPY(guest.name, event_text(last, "name"));
        TEXT_COPY(guest.tenant, event_text(last, "tenant"));
        uuid_parse(event_text(last, "uuid"), &guest.uuid);
    }

    /* A user can reserve any name and UUID, so only root reads libvirt's log. */
    _cleanup_free_ char *failure =
        caller->privileged && *guest.uuid.text ? qemu_log_first_error(guest.name, &guest.uuid) : NULL;
    *ret = json_pack("{s:s, s:s, s:O*, s:O, s:s*}", "name", guest.name, "uuid", guest.uuid.text, "guest",
                     status, "events", events, "qemu_error", failure);
    return *ret ? 0 : -ENOMEM;
}
