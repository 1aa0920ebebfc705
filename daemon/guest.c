/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/guest.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "policy/admission.h"

const char *const guest_state_names[] = {"reserved", "defined",  "starting", "running",
                                         "paused",   "stopping", "unknown",  NULL};
const char *const confirmation_names[] = {"pending", "confirmed", "denied", NULL};

void guest_init(Guest *guest, const Domain *domain, const Verdict *verdict, GuestState state) {
    *guest = (Guest){
        .uuid = domain->uuid,
        .managed = domain->managed || domain->guest_element,
        .state = state,
        .memory_kib = domain->size.memory_kib,
        .memory_mib = domain->size.memory_mib,
        .vcpus = domain->size.vcpus,
        .nested_asids = domain->l1.grant.asids,
    };
    TEXT_COPY(guest->name, domain->name);
    TEXT_COPY(guest->tenant, domain->request.tenant);
    if (!verdict)
        return;

    TEXT_COPY(guest->rule, verdict->rule);
    if (verdict->refusal == 0)
        guest->protection = verdict->protection;
    else
        guest_set_problem(guest, &verdict->reasons);
}

void guest_set_problem(Guest *guest, const StringList *reasons) {
    _cleanup_free_ char *text = string_list_join(reasons, "\n");

    TEXT_COPY(guest->problem, text ? text : "out of memory");
}

static const char *guest_evidence(const Guest *guest, const Target *target) {
    if (target->rehearse || guest->confirmation == CONFIRMATION_PENDING)
        return target_planned_evidence(target);
    return target->host.emulated ? "emulated" : "reported";
}

/* A guest that may be running is protected only once QEMU has said so. Before that, a plan is just a plan. */
static Protection guest_protection(const Guest *guest, const Target *target) {
    bool planned = guest->state == GUEST_DEFINED || guest->state == GUEST_RESERVED;

    if (target->rehearse || (!planned && guest->confirmation != CONFIRMATION_CONFIRMED))
        return (Protection){0};
    return guest->protection;
}

static json_t *problems_to_json(const Guest *guest) {
    _cleanup_(string_list_done) StringList problems = {0};

    if (guest->confirmation == CONFIRMATION_DENIED)
        string_list_add(&problems,
                        "QEMU does not confirm this guest's protection; take it to be unencrypted");
    else if (guest->effect_differs)
        string_list_add(&problems, "not all that it asked for is in effect");
    string_list_say_lines(&problems, guest->problem);
    return json_from_string_list(&problems);
}

static json_t *lifetime_to_json(const Guest *guest) {
    if (guest->expires_usec == 0)
        return NULL;
    return json_integer((json_int_t)(clock_seconds_until(CLOCK_BOOTTIME, guest->expires_usec) + 0.999));
}

json_t *guest_to_json(const Guest *guest, const Target *target, const RangeSet *ranges) {
    /* clang-format off */
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:b, s:b, s:b, s:b, s:I, s:I, s:o, s:o, s:s*, s:o, s:o, s:I, s:o*}",
                     "name", guest->name,
                     "uuid", guest->uuid.text,
                     "tenant", guest->tenant,
                     "state", guest_state_names[guest->state],
                     "mechanism", mechanism_names[guest->protection.choice.mechanism],
                     "variant", variant_names[guest->protection.choice.variant],
                     "rule", guest->rule,
                     "evidence", guest_evidence(guest, target),
                     "confirmed", guest->confirmation == CONFIRMATION_CONFIRMED,
                     "differs", guest_differs(guest),
                     "emulated", target->host.emulated,
                     "debug", guest->protection.debug,
                     "memory_kib", (json_int_t)guest->memory_kib,
                     "vcpus", (json_int_t)guest->vcpus,
                     "protection", protection_to_json(guest_protection(guest, target)),
                     "planned_protection", protection_to_json(guest->protection),
                     "io_protection_ends", guest_runs(guest) ? protection_io_boundary(guest_protection(guest, target)) : NULL,
                     "gpa", range_set_to_json(ranges),
                     "problems", problems_to_json(guest),
                     "launches", (json_int_t)guest->launches,
                     "expires_in_sec", lifetime_to_json(guest));
    /* clang-format on */
}
