/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/check/confinement.h"

#include "lib/backend/qemu/check/allow-list.h"
#include "lib/backend/qemu/render/arguments.h"
#include "lib/domain/metadata.h"

/* <nsev:rendered> could be forged, so the arguments must be exactly what rendering would write now. */
static void check_qemu_arguments(Tenancy *check, xmlNode *commandline) {
    _cleanup_(string_list_done) StringList given = {0};
    bool rendered = false;

    qemu_arguments_read(check->domain->root, &given);
    FOREACH_CHOICE (choice) {
        _cleanup_(string_list_done) StringList wanted = {0};

        qemu_arguments_build(check->target, *choice, check->domain, &wanted);
        check->failed |= given.failed || wanted.failed;
        rendered |= host_offers(&check->target->host, *choice) && string_list_equal(&given, &wanted);
    }
    FOREACH_CHILD (child, commandline)
        rendered &= qemu_argument_value(child) && !child->properties->next;
    if (!rendered)
        forbid(
            check, commandline,
            "<qemu:commandline> is not what nsev would write for this guest; remove it, and nsev adds its own");
}

/* Rendering can turn this copy back into a real <launchSecurity>, so it is checked like one. */
static void check_set_aside(Tenancy *check) {
    xmlNode *copy = rendered_set_aside(check->domain->guest_element);
    const ElementRule *rule = qemu_allow_list.domain.children;

    if (!copy)
        return;
    while (!streq(rule->names, "launchSecurity"))
        rule++;
    tenancy_check_attributes(check, copy, rule);
    FOREACH_CHILD (field, copy)
        if (!is_among(xml_name(field), rule->children->names))
            forbid(check, field, "<%.40s> is no field of <launchSecurity>; remove <nsev:rendered>",
                   xml_name(field));
}

static xmlNode *find_commandline(const Domain *domain) {
    FOREACH_CHILD (child, domain->root)
        if (qemu_element_is(child, "commandline"))
            return child;
    return NULL;
}

int domain_check_confined(const Domain *domain, const Target *target, Error *error) {
    xmlNode *commandline = find_commandline(domain);
    Tenancy check = {&qemu_allow_list, domain, target, error, .exempt = commandline};

    tenancy_check_domain(&check);
    if (commandline)
        check_qemu_arguments(&check, commandline);
    check_set_aside(&check);
    if (domain->l1.grant.huge_pages)
        forbid(&check, domain->l1.node, "huge pages are only for root; remove huge-pages");
    return tenancy_result(&check);
}
