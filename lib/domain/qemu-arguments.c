/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/qemu-arguments.h"

#include "lib/backend/qemu/qemu.h"

#define RANGE_COMMENT "# range "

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

bool qemu_property_is_on(const char *value) {
    return value && (startswith(value, "on") || *value == 'y' || *value == 't');
}

const char *qemu_arguments_snp_property(xmlNode *root, const char *name) {
    FOREACH_QEMU_ARGUMENT (argument, root)
        if (startswith(argument, "sev-snp-guest,"))
            return qemu_find_property(argument, name);
    return NULL;
}

LaunchSecurity qemu_arguments_security(xmlNode *root) {
    FOREACH_QEMU_ARGUMENT (argument, root) {
        bool snp = startswith(argument, "sev-snp-guest,");

        if (!snp && !startswith(argument, "sev-guest,"))
            continue;

        const char *text = qemu_find_property(argument, "policy");
        uint64_t qemu_default = snp ? SNP_POLICY_SMT | SNP_POLICY_RESERVED_ONE : SEV_POLICY_NO_DEBUG;
        uint64_t policy = text ? strtoull(text, NULL, 0) : qemu_default;

        return (LaunchSecurity){.variant = sev_policy_variant(snp, policy),
                                .policy = policy,
                                .kernel_hashes =
                                    qemu_property_is_on(qemu_find_property(argument, "kernel-hashes"))};
    }
    return (LaunchSecurity){0};
}

Choice qemu_arguments_choice(xmlNode *root) {
    Choice choice = {0};

    FOREACH_QEMU_ARGUMENT (argument, root)
        FOREACH_BACKEND (row)
            if (choice.mechanism == MECHANISM_NONE)
                choice = (*row)->hypervisor->read_choice(argument);
    return choice;
}

L1Grant qemu_arguments_grant(xmlNode *root) {
    FOREACH_QEMU_ARGUMENT (argument, root)
        FOREACH_BACKEND (row) {
            const char *asids = (*row)->hypervisor->read_l1_asids(argument);

            if (asids)
                return (L1Grant){.present = true, .asids = MIN_OF(strtoull(asids, NULL, 0), UINT32_MAX)};
        }
    return (L1Grant){0};
}

/* Only numbers go into the file: nothing in it is anybody's text. */
char *qemu_ranges_format(const Target *target, const RangeSet *ranges) {
    _cleanup_(string_list_done) StringList groups = {0};

    for (size_t i = 0; i < ranges->count; i++) {
        uint64_t base = ranges->items[i].base_mib * MIB, size = ranges->items[i].size_mib * MIB;

        string_list_addf(&groups, RANGE_COMMENT "0x%" PRIx64 " 0x%" PRIx64 "\n[object \"nsev-range%zu\"]\n%s",
                         base, size, i, target_hypervisor(target)->format_range(base, size).text);
    }
    return groups.failed ? NULL : string_list_join(&groups, "");
}

bool qemu_ranges_parse(const char *text, RangeSet *ret) {
    RangeSet ranges = {0};

    while ((text = strstr(text, RANGE_COMMENT))) {
        char *end;
        uint64_t base = strtoull(text + strlen(RANGE_COMMENT), &end, 16), size = strtoull(end, &end, 16);

        if (ranges.count == RANGES_MAX || *end != '\n' || size == 0 || base % MIB != 0 || size % MIB != 0)
            return false;
        ranges.items[ranges.count++] = (Range){base / MIB, size / MIB};
        text = end;
    }
    *ret = ranges;
    return ranges.count > 0;
}

const char *qemu_confirm_command(const Target *target, Choice choice) {
    return target_hypervisor(target)->confirm_command(choice);
}

bool qemu_reply_confirms(const Target *target, Choice choice, bool debug, const char *reply) {
    _cleanup_json_ json_t *message = json_loads(reply, 0, NULL);

    return target_hypervisor(target)->confirms(choice, debug, json_object_get(message, "return"));
}
