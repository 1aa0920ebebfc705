/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/guest.h"

#include "lib/base/text.h"

const char *const guest_state_names[] = {"reserved", "defined", "starting", "running", "paused",
                                         "stopping", "unknown", "reserved", NULL};
const char *const confirmation_names[] = {"pending", "confirmed", "denied", NULL};

void guest_init(Guest *guest, const Domain *domain, const Verdict *verdict) {
    *guest = (Guest){
        .uuid = domain->uuid,
        .managed = domain->managed || domain->guest_element,
        .state = GUEST_DEFINED,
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
