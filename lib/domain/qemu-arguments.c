/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/qemu-arguments.h"

bool qemu_element_is(const xmlNode *node, const char *name) {
    return streq(xml_namespace(node), QEMU_NAMESPACE) && streq(xml_name(node), name);
}

const char *qemu_argument_value(const xmlNode *node) {
    return qemu_element_is(node, "arg") ? xml_attribute(node, "value") : NULL;
}

void qemu_arguments_read(xmlNode *root, StringList *ret) {
    FOREACH_QEMU_ARGUMENT (argument, root)
        string_list_add(ret, argument);
}

/* The value in "type,name=value,...", up to the end of the argument, or NULL. The last one counts. */
static const char *find_property(const char *argument, const char *name) {
    const char *value = NULL;

    for (const char *at = argument; (at = strchr(at, ','));) {
        const char *rest = startswith(++at, name);

        if (*at == ',') /* two stand for a comma within a value */
            at++;
        else if (rest && *rest == '=')
            value = rest + 1;
    }
    return value;
}

bool qemu_property_is_on(const char *value) {
    return value && (startswith(value, "on") || *value == 'y' || *value == 't');
}

const char *qemu_arguments_snp_property(xmlNode *root, const char *name) {
    FOREACH_QEMU_ARGUMENT (argument, root)
        if (startswith(argument, "sev-snp-guest,"))
            return find_property(argument, name);
    return NULL;
}

LaunchSecurity qemu_arguments_security(xmlNode *root) {
    FOREACH_QEMU_ARGUMENT (argument, root) {
        bool snp = startswith(argument, "sev-snp-guest,");

        if (!snp && !startswith(argument, "sev-guest,"))
            continue;

        const char *text = find_property(argument, "policy");
        uint64_t qemu_default = snp ? SNP_POLICY_SMT | SNP_POLICY_RESERVED_ONE : SEV_POLICY_NO_DEBUG;
        uint64_t policy = text ? strtoull(text, NULL, 0) : qemu_default;

        return (LaunchSecurity){.variant = sev_policy_variant(snp, policy),
                                .policy = policy,
                                .kernel_hashes =
                                    qemu_property_is_on(find_property(argument, "kernel-hashes"))};
    }
    return (LaunchSecurity){0};
}

Choice qemu_arguments_choice(xmlNode *root) {
    FOREACH_QEMU_ARGUMENT (argument, root)
        FOREACH_CHOICE (choice) {
            if (streq_ptr(startswith(argument, QEMU_PASSTHROUGH_OBJECT), variant_names[choice->variant]))
                return (Choice){MECHANISM_PASSTHROUGH, choice->variant};
            if (streq_ptr(startswith(argument, QEMU_STAND_IN_OBJECT), qemu_stand_in_identity(*choice).text))
                return *choice;
        }
    return (Choice){0};
}

L1Grant qemu_arguments_grant(xmlNode *root) {
    FOREACH_QEMU_ARGUMENT (argument, root) {
        bool real = startswith(argument, QEMU_L1_OBJECT);
        const char *asids =
            real ? find_property(argument, "asids") : startswith(argument, QEMU_L1_STAND_IN_OBJECT);

        if (real || asids)
            return (L1Grant){.present = true,
                             .asids = asids ? MIN_OF(strtoull(asids, NULL, 0), UINT32_MAX) : 0};
    }
    return (L1Grant){0};
}
