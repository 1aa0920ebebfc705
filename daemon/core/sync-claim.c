/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/sync-claim.h"

#include "daemon/core/event-log.h"
#include "daemon/core/launch.h"
#include "daemon/core/log.h"
#include "daemon/ledger/usage.h"

static const Transition transitions[] = {
    [DOMAIN_STARTING] = ON_PREPARE,
    [DOMAIN_RUNNING] = ON_RUNNING,
    [DOMAIN_PAUSED] = ON_PAUSED,
    [DOMAIN_STOPPING] = ON_STOPPING,
};

/* libvirt runs no hook for a hot-plug, so nsevd can report an incompatible device but not refuse it. */
static int check_devices(Core *core, const Claim *found, Guest *guest, Error *error) {
    _cleanup_(string_list_done) StringList problems = {0};

    int r = target_hypervisor(core->target)
                ->check_live_devices(found->domain, core->target, guest->protection.choice, &problems);
    if (r != 0)
        return r;
    FOREACH_STRING (problem, &problems)
        if (!strstr(guest->problem, *problem) && strlen(guest->problem) < sizeof(guest->problem) / 2)
            event_log_guest(core, guest, "unfit-device", "%s", *problem);
    if (!*guest->rule)
        string_list_say_lines(&problems, found->guest.problem);
    guest_set_problem(guest, &problems);
    return ledger_annotate_claim(core->ledger, guest, error);
}

/* Compares what the guest really uses, because its metadata can be edited while it runs. */
static bool matches(const Guest *guest, const RangeSet *ranges, const Claim *found) {
    return guest_is_active(guest) && choice_equal(guest->protection.choice, found->guest.protection.choice) &&
           guest->memory_mib == found->guest.memory_mib &&
           (*guest->rule || guest->managed == found->guest.managed) &&
           (found->ranges.count == 0 ||
            (ranges->count == found->ranges.count &&
             memcmp(ranges->items, found->ranges.items, ranges->count * sizeof(Range)) == 0));
}

int sync_claim(Core *core, const Uuid *uuid, const DomainInfo *info, Error *error) {
    Guest guest = {.state = GUEST_DEFINED};
    RangeSet ranges;

    if (!domain_is_active(info)) {
        task_wake(core, uuid);
        return launch_end(core, uuid, error);
    }

    int r = ledger_find_claim(core->ledger, uuid, &guest, error);
    if (r >= 0)
        r = ledger_read_ranges(core->ledger, uuid, &ranges, error);
    /* While a guest is starting, the prepare hook's claim is right, unless the ledger was lost since. */
    if (r != 0 || (info->state == DOMAIN_STARTING && (core->ledger_complete || guest_is_active(&guest))))
        return r;
    /* If its XML cannot be read, the guest keeps the claim that the hook made. */
    if (!info->live.domain)
        return guest_is_active(&guest) ? lifecycle_apply(core, transitions[info->state], uuid, error) : 0;

    Claim found = launch_describe_unadmitted(core, info->live.domain, info->stored.domain);
    bool encrypted = found.guest.protection.choice.mechanism != MECHANISM_NONE;
    if (matches(&guest, &ranges, &found)) {
        r = guest.managed && encrypted ? check_devices(core, &found, &guest, error) : 0;
        return r != 0 ? r : lifecycle_apply(core, transitions[info->state], uuid, error);
    }
    if (!found.guest.managed && !encrypted)
        return launch_end(core, uuid, error);
    if (*found.guest.problem)
        log_about(LOG_WARNING, LOG_GUEST(&found.guest), "%s", found.guest.problem);
    return lifecycle_claim(core, transitions[info->state], &found, error);
}
