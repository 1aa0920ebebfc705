/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/handlers.h"

#include "daemon/core/job.h"
#include "daemon/core/status.h"
#include "daemon/ledger/events.h"
#include "daemon/ledger/usage.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/host/nested.h"

int put_guest(BusRequest *request, const Guest *guest) {
    _cleanup_(guest_status_done) GuestStatus status = {0};
    Writer *writer = request_result(request);

    int r = status_of_guest(request->core, &request->caller, guest, &status, &request->error);
    if (r != 0)
        return r;

    put_string(writer, "name", guest->name);
    put_string(writer, "uuid", guest->uuid.text);
    put_string(writer, "tenant", guest->tenant);
    put_string(writer, "state", guest_state_names[status.state]);
    put_string(writer, "mechanism", mechanism_names[guest->protection.choice.mechanism]);
    put_string(writer, "variant", variant_names[guest->protection.choice.variant]);
    put_string(writer, "rule", guest->rule);
    put_string(writer, "evidence", status.evidence);
    put_bool(writer, "confirmed", guest->confirmation == CONFIRMATION_CONFIRMED);
    put_bool(writer, "differs", guest_differs(guest));
    put_bool(writer, "emulated", request->core->target->host.emulated);
    put_bool(writer, "debug", guest->protection.debug);
    put_number(writer, "memory_kib", guest->memory_kib);
    put_number(writer, "vcpus", guest->vcpus);
    put_protection(writer, "protection", status.protection);
    put_protection(writer, "planned_protection", guest->protection);
    put_string(writer, "io_protection_ends",
               guest_runs(guest) ? protection_io_boundary(status.protection) : NULL);
    put_ranges(writer, "gpa", &status.ranges);
    put_strings(writer, "problems", &status.problems);
    put_number(writer, "launches", guest->launches);
    put_bool(writer, "standing", guest_is_standing(guest));
    if (guest->state == GUEST_RESERVED && !guest_is_standing(guest))
        put_number(writer, "expires_in_sec",
                   (uint64_t)(clock_seconds_until(CLOCK_BOOTTIME, guest->expires_usec) + 0.999));
    if (!status.check.rows)
        return 0;

    put_json(writer, "effect", status.check.rows, true);
    put_number(writer, "effect_age_sec",
               (clock_usec(CLOCK_BOOTTIME) - status.check.time_usec) / USEC_PER_SEC);
    return 0;
}

int put_guest_or_uuid(BusRequest *request, const Uuid *uuid) {
    Guest guest;

    int r = ledger_find_guest(request->core->ledger, uuid, &guest, &request->error);
    if (r == REFUSAL_NOT_FOUND)
        put_string(request_result(request), "uuid", uuid->text);
    return r != 0 ? MIN_OF(r, 0) : put_guest(request, &guest);
}

#define EVENTS_PER_CALL 1000
#define EVENTS_EXPLAINED 40

int method_show(BusRequest *request) {
    int r = put_guest(request, &request->guest);

    return r != 0 ? r : request_answer(request);
}

int method_get_guest(BusRequest *request) {
    _cleanup_free_ char *path = guest_path(&request->guest.uuid);

    if (!path)
        return -ENOMEM;
    sd_bus_reply_method_return(request->message, "o", path);
    request_free(request);
    return 0;
}

/* Only the tenant and root get the details, which may quote the tenant's XML or the policy file. */
static void put_details(BusRequest *request, const Event *event) {
    _cleanup_(string_list_done) StringList details = {0};

    if (caller_acts_for(&request->caller, event->tenant))
        string_list_say_lines(&details, event->detail);
    put_strings(request_result(request), "details", &details);
}

typedef struct Reading {
    BusRequest *request;
    uint64_t last; /* the latest event's sequence number; `uuid` and `name` are of its guest */
    Uuid uuid;
    char name[DOMAIN_NAME_SIZE];
} Reading;

static int put_event(const Event *event, void *userdata) {
    Reading *reading = userdata;
    Writer *writer = request_result(reading->request);

    reading->last = event->sequence;
    TEXT_COPY(reading->uuid.text, event->uuid);
    TEXT_COPY(reading->name, event->name);
    IN_DICTIONARY (writer, NULL) {
        put_number(writer, "sequence", event->sequence);
        put_number(writer, "time_usec", event->time_usec);
        put_string(writer, "kind", event->kind);
        put_string(writer, "uuid", event->uuid);
        put_escaped(writer, "name", event->name);
        put_string(writer, "tenant", event->tenant);
        put_details(reading->request, event);
        if (event->job > 0)
            put_number(writer, "job", event->job);
        put_string(writer, "error", *event->error ? event->error : NULL);
    }
    return 0;
}

int method_events(BusRequest *request) {
    uint64_t after = request->arguments.after, dropped, last;
    Writer *writer = request_result(request);

    int r = events_bounds(request->core->ledger, &dropped, &last, &request->error);
    if (r != 0)
        return r;

    /* If `after` is beyond the last event, the caller got it from a ledger that has been replaced. */
    Reading reading = {request, .last = MIN_OF(after, last)};
    IN_LIST (writer, "events")
        r = events_list(request->core->ledger, after, EVENTS_PER_CALL, put_event, &reading, &request->error);
    put_number(writer, "sequence", reading.last);
    put_bool(writer, "more", reading.last < last);
    put_bool(writer, "gap", after > last || after < dropped);
    return r != 0 ? r : request_answer(request);
}

static int put_job(const Event *event, void *userdata) {
    Reading *reading = userdata;
    BusRequest *request = reading->request;
    Writer *writer = request_result(request);

    reading->last = event->sequence;
    put_number(writer, "job", request->arguments.job);
    put_string(writer, "state",
               streq(event->kind, "job-done")                          ? "done"
               : streq(event->kind, "job-failed")                      ? "failed"
               : job_is_running(request->core, request->arguments.job) ? "running"
                                                                       : "lost");
    put_string(writer, "uuid", event->uuid);
    put_escaped(writer, "name", event->name);
    put_details(request, event);
    put_string(writer, "error", *event->error ? event->error : NULL);
    return 0;
}

int method_get_job(BusRequest *request) {
    Reading reading = {.request = request};

    int r =
        events_find_job(request->core->ledger, request->arguments.job, put_job, &reading, &request->error);
    if (r == 0 && reading.last == 0)
        r = refuse(&request->error, REFUSAL_NOT_FOUND,
                   "there is no job %" PRIu64 ", or it has left the event log", request->arguments.job);
    return r != 0 ? r : request_answer(request);
}

/* The guest may be gone, or never have been admitted. */
int method_explain(BusRequest *request) {
    const char *asked = request->arguments.guest;
    _cleanup_(error_done) Error unknown = {0};
    Writer *writer = request_result(request);
    Reading reading = {.request = request};
    Guest guest = {0};

    int r = status_find_guest(request->core, asked, false, &guest, &unknown);
    bool known = r == 0;
    if (known)
        IN_DICTIONARY (writer, "guest")
            r = put_guest(request, &guest);
    else if (r == REFUSAL_NOT_FOUND && !uuid_parse(asked, &guest.uuid))
        TEXT_COPY(guest.name, asked);
    if (r < 0)
        return request_take(request, r, &unknown);

    IN_LIST (writer, "events")
        r = events_list_guest(request->core->ledger, guest.name, &guest.uuid, EVENTS_EXPLAINED, put_event,
                              &reading, &request->error);
    if (r == 0 && !known && reading.last == 0)
        r = refuse(&request->error, REFUSAL_NOT_FOUND,
                   "nsev has no guest \"%.255s\", and no event about one; see 'nsevctl list'", asked);

    /* Only root may read libvirt's log, as a user could reserve the name and UUID of any domain. */
    const char *name = known ? guest.name : reading.name;
    const Uuid *uuid = known ? &guest.uuid : &reading.uuid;
    const Hypervisor *hypervisor = target_hypervisor(request->core->target);
    _cleanup_free_ char *failure =
        r == 0 && request->caller.privileged && *uuid->text && hypervisor->first_error
            ? hypervisor->first_error(name, uuid, 0)
            : NULL;
    put_escaped(writer, "name", name);
    put_string(writer, "uuid", uuid->text);
    put_string(writer, "qemu_error", failure);
    return r != 0 ? r : request_answer(request);
}

static void put_known(Writer *writer, const char *key, uint64_t amount) {
    if (amount <= INT64_MAX)
        put_number(writer, key, amount);
}

static void put_pool(Writer *writer, const Target *target, Pool pool, uint64_t used, uint64_t unmanaged) {
    uint64_t total = host_pool_totals(&target->host, &target->settings).of[pool];

    put_string(writer, "name", pool_names[pool]);
    put_string(writer, "unit", pool_unit(pool));
    put_known(writer, "total", total);
    put_number(writer, "used", used);
    put_number(writer, "unmanaged", unmanaged);
    put_bool(writer, "overdrawn", used > total);
    if (pool == POOL_VMSA && target_encrypts(target)) {
        VmsaCounters counters = nested_read_vmsa_counters();

        put_known(writer, "swaps", counters.swaps);
        put_known(writer, "waits", counters.waits);
    }
}

static int put_held_range(Range range, const char *guest_name, void *writer) {
    IN_DICTIONARY (writer, NULL) {
        put_range(writer, range);
        put_escaped(writer, "guest", guest_name);
    }
    return 0;
}

static void put_counters(Writer *writer, const Core *core) {
    IN_DICTIONARY (writer, "refusals")
        for (int r = 0; r < _REFUSAL_MAX; r++)
            if (core->counters.refusals[r] > 0)
                put_number(writer, result_to_error_name(r), core->counters.refusals[r]);
    put_number(writer, "launches", core->counters.launches);
    put_number(writer, "launch_usec", core->counters.launch_usec);
    if (core->compared_usec > 0)
        put_number(writer, "comparison_age_usec", clock_usec(CLOCK_BOOTTIME) - core->compared_usec);
}

int method_capacity(BusRequest *request) {
    _cleanup_(string_list_done) StringList offers = {0}, unavailable = {0};
    _cleanup_(usage_done) Usage usage = {0};
    Writer *writer = request_result(request);
    const Core *core = request->core;
    const HostFacts *host = &core->target->host;
    Amounts unmanaged;

    int r = ledger_read_usage(core->ledger, &(Uuid){0}, "", &usage, &request->error);
    if (r == 0)
        r = ledger_read_unmanaged(core->ledger, &unmanaged, &request->error);
    if (r != 0)
        return r;
    status_list_offers(core->target, &offers, &unavailable);

    put_string(writer, "stack", host->backend->name);
    put_string(writer, "l1_variant", variant_names[host->l1_variant]);
    put_bool(writer, "rehearsal", core->options.rehearse);
    put_bool(writer, "emulated", host->emulated);
    IN_LIST (writer, "pools")
        for (Pool pool = 0; pool < _POOL_MAX; pool++)
            if (host_has_pool(host, pool) || usage.used.of[pool] > 0)
                IN_DICTIONARY (writer, NULL)
                    put_pool(writer, core->target, pool, usage.used.of[pool], unmanaged.of[pool]);
    put_ranges(writer, "windows", &host->passthrough.windows);
    IN_LIST (writer, "ranges")
        r = ledger_list_ranges(core->ledger, put_held_range, writer, &request->error);
    keep_first(&r, put_shares(request));
    put_strings(writer, "offers", &offers);
    put_strings(writer, "unavailable", &unavailable);
    put_bool(writer, "cordoned", core->cordon);
    put_string(writer, "cordon_reason", core->cordon);
    put_bool(writer, "l1_reports_lost", core->l1_reports_lost);
    IN_DICTIONARY (writer, "counters")
        put_counters(writer, core);
    put_escaped(writer, "state_directory", core->options.state_dir);
    return r != 0 ? r : request_answer(request);
}
