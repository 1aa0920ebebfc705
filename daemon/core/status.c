/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/status.h"

#include "daemon/core/task.h"
#include "daemon/ledger/usage.h"

void guest_status_done(GuestStatus *status) {
    string_list_done(&status->problems);
    stored_check_done(&status->check);
}

int status_find_guest(Core *core, const char *uuid_or_name, bool strictly, Guest *ret, Error *error) {
    Uuid uuid;
    bool is_uuid = uuid_parse(uuid_or_name, &uuid);

    int r = is_uuid ? ledger_find_guest(core->ledger, &uuid, ret, error) : REFUSAL_NOT_FOUND;
    if (r == REFUSAL_NOT_FOUND && !(is_uuid && strictly))
        r = ledger_find_named_guest(core->ledger, uuid_or_name, ret, error);
    if (r == REFUSAL_NOT_FOUND)
        error_add(error, "nsev has no guest %s\"%.255s\"; see 'nsevctl list'",
                  is_uuid && strictly ? "with the UUID " : "", uuid_or_name);
    return r;
}

/* The ledger has only what libvirt has reported, so a job under way decides "starting" and "stopping". */
GuestState status_shown_state(Core *core, const Guest *guest) {
    const Task *job = task_find_job(core, &guest->uuid);

    /* Between a reboot and its relaunch. */
    if (job && job->type->keeps_claim && !job->settling && guest->state == GUEST_RESERVED)
        return GUEST_STARTING;
    if (!job || job->settling || guest->state == GUEST_DEFINED || guest->state == GUEST_RESERVED)
        return guest->state == GUEST_HELD ? GUEST_RESERVED : guest->state;
    if (job->type->stops_guest)
        return GUEST_STOPPING;
    return guest->state == GUEST_HELD ? GUEST_STARTING : guest->state;
}

static int list_problems(Core *core, const Caller *caller, const Guest *guest, StringList *ret,
                         Error *error) {
    _cleanup_free_ char *of_definition = NULL;

    /* A running guest's claim does not reflect later edits, so also read its definition's problem. */
    int r = guest_runs(guest)
                ? ledger_read_definition_problem(core->ledger, &guest->uuid, &of_definition, error)
                : 0;
    if (guest->confirmation == CONFIRMATION_DENIED)
        string_list_add(ret,
                        "the hypervisor does not confirm this guest's protection; take it to be unencrypted");
    else if (guest->check_differs)
        string_list_add(ret, "not all that it asked for is in effect");

    if (caller_acts_for(caller, guest->tenant)) {
        string_list_say_lines(ret, guest->problem);
        for (char *rest = of_definition, *line; (line = strsep(&rest, "\n"));)
            string_list_addf(ret, "it cannot start again: %s", line);
    } else if (*guest->problem || of_definition) {
        string_list_add(ret, "it has a problem, which only its tenant and root may read");
    }
    return ret->failed ? -ENOMEM : r;
}

int status_of_guest(Core *core, const Caller *caller, const Guest *guest, GuestStatus *ret, Error *error) {
    const Target *target = core->target;

    *ret = (GuestStatus){.state = status_shown_state(core, guest)};
    /* A guest that may be running counts as protected only once QEMU has confirmed that. */
    if (target_encrypts(target) && (guest->confirmation == CONFIRMATION_CONFIRMED ||
                                    ret->state == GUEST_DEFINED || ret->state == GUEST_RESERVED))
        ret->protection = guest->protection;
    ret->evidence = !target_encrypts(target) || guest->confirmation == CONFIRMATION_PENDING
                        ? target_hypervisor(target)->unconfirmed_evidence
                    : target->host.emulated ? "emulated"
                                            : "reported";

    int r = list_problems(core, caller, guest, &ret->problems, error);
    if (r == 0 && guest->state != GUEST_DEFINED &&
        guest->protection.choice.mechanism == MECHANISM_PASSTHROUGH)
        r = ledger_read_ranges(core->ledger, &guest->uuid, &ret->ranges, error);
    return r != 0 || !guest_runs(guest) ? r
                                        : runtime_checks_read(core->ledger, &guest->uuid, &ret->check, error);
}

void status_list_offers(const Target *target, StringList *offers, StringList *unavailable) {
    const HostFacts *host = &target->host;

    FOREACH_CHOICE (choice)
        if (host_offers(host, *choice) &&
            !(choice->mechanism == MECHANISM_VIRTUALIZATION && target->withdrawn[choice->variant]))
            string_list_addf(offers, "%s/%s", mechanism_names[choice->mechanism],
                             variant_names[choice->variant]);

    for (Mechanism mechanism = MECHANISM_VIRTUALIZATION; mechanism < _MECHANISM_MAX; mechanism++)
        if (*host->why_no_mechanism[mechanism])
            string_list_say(unavailable, "%s: %s", mechanism_names[mechanism],
                            host->why_no_mechanism[mechanism]);
    for (Variant variant = VARIANT_SEV; variant < _VARIANT_MAX; variant++)
        if (target->withdrawn[variant])
            string_list_say(
                unavailable,
                "%s: the firmware has refused a launch with error 21, as where an update switched it off",
                variant_names[variant]);
        else if (*host->why_no_variant[variant] && !*host->why_no_mechanism[MECHANISM_VIRTUALIZATION])
            string_list_say(unavailable, "%s: %s", variant_names[variant], host->why_no_variant[variant]);
}
