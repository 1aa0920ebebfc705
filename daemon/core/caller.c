/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/caller.h"

#include <pwd.h>
#include <stdio.h>

#include "lib/base/text.h"

const Caller own_caller = {.privileged = true};

void caller_look_up(Caller *caller) {
    struct passwd entry, *user = NULL;
    char buffer[4096];

    getpwuid_r(caller->uid, &entry, buffer, sizeof(buffer), &user);
    if (!user || !text_is_printable(user->pw_name) || !TEXT_COPY(caller->tenant, user->pw_name))
        snprintf(caller->tenant, sizeof(caller->tenant), "uid:%u", caller->uid);
}

/* This is stricter than tenant_equal(), which would let the user "ross" act for the tenant "Roß". */
bool caller_acts_for(const Caller *caller, const char *tenant) {
    return caller->privileged || (*caller->tenant && strcasecmp(caller->tenant, tenant) == 0);
}

int caller_check_tenant(const Caller *caller, const char *tenant, Error *error) {
    if (caller_acts_for(caller, tenant))
        return 0;
    return refuse(
        error, REFUSAL_NOT_AUTHORIZED,
        "you may act only for tenant \"%s\", and this guest or its UUID is somebody else's; ask root",
        caller->tenant);
}

int caller_bind_domain(const Caller *caller, Domain *domain, const Target *target, Error *error) {
    if (caller->privileged)
        return 0;

    int r = caller_check_tenant(
        caller, xml_attribute(domain->guest_element, "tenant") ? domain->request.tenant : caller->tenant,
        error);
    if (r != 0)
        return r;
    TEXT_COPY(domain->request.tenant, caller->tenant);
    xml_set_attribute(domain->guest_element, "tenant", caller->tenant);
    return target_hypervisor(target)->check_confined(domain, target, error);
}

bool caller_may_use_files(const Caller *caller, const Domain *domain, const Target *target) {
    _cleanup_(error_done) Error ignored = {0};

    return caller->privileged || (caller_acts_for(caller, domain->request.tenant) &&
                                  target_hypervisor(target)->check_confined(domain, target, &ignored) == 0);
}
