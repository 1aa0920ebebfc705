/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/qemu-arguments.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/domain/qemu-reports.h"
#include "lib/domain/snp-properties.h"

#define OBJECT_ID "nsev0"
#define MEMORY_ID "nsev-ram"
#define KYUTECH_DEVICE "/dev/sev-shared"
#define PASSTHROUGH_OBJECT "sev-passthrough-guest,id=" OBJECT_ID ",variant="
/* A rehearsal names its choice in an object that stock QEMU accepts and never uses. */
#define STAND_IN_OBJECT "authz-simple,id=" OBJECT_ID ",identity="
#define L1_OBJECT "sev-nested,"
#define L1_STAND_IN_OBJECT "authz-simple,id=" QEMU_L1_OBJECT_ID ",identity=rehearsal:asids:"
#define RANGE_COMMENT "# range "

typedef struct Identity {
    char text[48];
} Identity;

static Identity stand_in_identity(Choice choice) {
    Identity identity;

    snprintf(identity.text, sizeof(identity.text), "rehearsal:%s:%s", mechanism_names[choice.mechanism],
             variant_names[choice.variant]);
    return identity;
}

bool qemu_element_is(const xmlNode *node, const char *name) {
    return streq(xml_namespace(node), QEMU_NAMESPACE) && streq(xml_name(node), name);
}

bool choice_has_ranges(Choice choice) {
    return choice_equal(choice, (Choice){MECHANISM_PASSTHROUGH, VARIANT_SNP});
}

char *qemu_ranges_path(const Uuid *uuid) {
    return text_format(NSEV_GUEST_RUNTIME_DIR "/%s.cfg", uuid->text);
}

static void add_snp_object(const Target *target, const Domain *domain, StringList *arguments) {
    _cleanup_(string_list_done) StringList parts = {0};

    string_list_add(&parts, "sev-snp-guest,id=" OBJECT_ID);
    snp_properties_build(domain, &target->host, &parts);
    if (target->host.stack == STACK_KYUTECH)
        string_list_add(&parts, "mem-path=" KYUTECH_DEVICE);

    _cleanup_free_ char *object = string_list_join(&parts, ",");
    arguments->failed |= parts.failed || !object;
    string_list_add(arguments, object ? object : "");
}

/* The later -machine wins, and libvirt's own backend is never touched. */
static void add_kyutech_memory(const Domain *domain, StringList *arguments) {
    string_list_add(arguments, "-object");
    string_list_addf(arguments,
                     "memory-backend-file,id=" MEMORY_ID ",size=%" PRIu64 "M,mem-path=" KYUTECH_DEVICE
                     ",share=on,prealloc=off",
                     domain->size.memory_mib);
    string_list_add(arguments, "-machine");
    string_list_add(arguments, "memory-backend=" MEMORY_ID);
}

/*
 * The guest's RAM may lie at any address of L1's, and a named CPU model has only 40 bits. libvirt 9.0 allows
 * <maxphysaddr mode='passthrough'> for no such model.
 */
static void add_address_width(const Domain *domain, StringList *arguments) {
    if (xml_find(domain->root, "cpu/maxphysaddr"))
        return;
    string_list_add(arguments, "-global");
    string_list_add(arguments, "x86_64-cpu.host-phys-bits=on");
}

/* A named CPU model leaves SVM out. */
static void add_l1_object(const Target *target, Choice choice, const Domain *domain, StringList *arguments) {
    uint64_t vmsas = l1_request_vmsa_pool(&domain->l1, choice.variant, domain->size.vcpus);
    char pool[32] = "";

    string_list_add(arguments, "-object");
    if (target->rehearse) {
        string_list_addf(arguments, L1_STAND_IN_OBJECT "%" PRIu64, domain->l1.grant.asids);
        return;
    }

    if (vmsas > 0)
        snprintf(pool, sizeof(pool), ",vmsas=%" PRIu64, vmsas);
    string_list_addf(arguments, L1_OBJECT "id=" QEMU_L1_OBJECT_ID ",asids=%" PRIu64 ",passthrough=%s%s",
                     domain->l1.grant.asids, domain->l1.passthrough ? "on" : "off", pool);
    for (const char *const *feature = l1_cpu_features; *feature; feature++) {
        string_list_add(arguments, "-global");
        string_list_addf(arguments, "x86_64-cpu.%s=on", *feature);
    }
    add_address_width(domain, arguments);
    /* A named model has a name of its own, by which L1 would take itself for hardware. */
    if (target->host.emulated) {
        string_list_add(arguments, "-global");
        string_list_add(arguments, "x86_64-cpu.model-id=AMD EPYC (emulated by QEMU TCG)");
    }
}

/* The encryption object is named here and not in the file, so that an empty file cannot mean a plain guest.
 */
void qemu_arguments_build(const Target *target, Choice choice, const Domain *domain, StringList *ret) {
    if (domain->l1.node)
        add_l1_object(target, choice, domain, ret);
    if (target_uses_launch_security(target, choice))
        return;

    string_list_add(ret, "-object");
    if (target->rehearse) {
        string_list_addf(ret, STAND_IN_OBJECT "%s", stand_in_identity(choice).text);
    } else {
        if (choice.mechanism == MECHANISM_PASSTHROUGH)
            string_list_addf(ret, PASSTHROUGH_OBJECT "%s", variant_names[choice.variant]);
        else
            add_snp_object(target, domain, ret);
        string_list_add(ret, "-machine");
        string_list_add(ret, "confidential-guest-support=" OBJECT_ID);
        if (target->host.stack == STACK_KYUTECH)
            add_kyutech_memory(domain, ret);
        if (choice_has_ranges(choice))
            add_address_width(domain, ret);
    }
    if (choice_has_ranges(choice)) {
        _cleanup_free_ char *path = qemu_ranges_path(&domain->uuid);

        ret->failed |= !path;
        string_list_add(ret, "-readconfig");
        string_list_add(ret, path ? path : "");
    }
}

#define FOREACH_QEMU_ARGUMENT(argument, root) \
    FOREACH_CHILD (commandline, root)         \
        FOREACH_CHILD (argument, qemu_element_is(commandline, "commandline") ? commandline : NULL)

void qemu_arguments_read(xmlNode *root, StringList *ret) {
    FOREACH_QEMU_ARGUMENT (argument, root)
        if (qemu_element_is(argument, "arg") && xml_attribute(argument, "value"))
            string_list_add(ret, xml_attribute(argument, "value"));
}

/* The value in "type,name=value,...", up to the end of the argument. As in QEMU, the last one counts. */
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
    FOREACH_QEMU_ARGUMENT (argument, root) {
        const char *value = xml_attribute(argument, "value");

        if (value && startswith(value, "sev-snp-guest,"))
            return find_property(value, name);
    }
    return NULL;
}

static LaunchSecurity argument_security(const char *argument) {
    bool snp = startswith(argument, "sev-snp-guest,") != NULL;

    if (!snp && !startswith(argument, "sev-guest,"))
        return (LaunchSecurity){0};

    const char *policy = find_property(argument, "policy"),
               *hashes = find_property(argument, "kernel-hashes");
    uint64_t qemu_default = snp ? SNP_POLICY_SMT | SNP_POLICY_RESERVED_ONE : SEV_POLICY_NO_DEBUG;
    LaunchSecurity security = {
        .policy = policy ? strtoull(policy, NULL, 0) : qemu_default,
        .kernel_hashes = qemu_property_is_on(hashes),
    };

    security.variant = sev_policy_variant(snp, security.policy);
    return security;
}

LaunchSecurity qemu_arguments_security(xmlNode *root) {
    LaunchSecurity security = {0};

    FOREACH_QEMU_ARGUMENT (argument, root)
        if (security.variant == VARIANT_NONE && xml_attribute(argument, "value"))
            security = argument_security(xml_attribute(argument, "value"));
    return security;
}

static Choice argument_choice(const char *argument) {
    FOREACH_CHOICE (choice)
        if (streq_ptr(startswith(argument, STAND_IN_OBJECT), stand_in_identity(*choice).text) ||
            (choice->mechanism == MECHANISM_PASSTHROUGH &&
             streq_ptr(startswith(argument, PASSTHROUGH_OBJECT), variant_names[choice->variant])))
            return *choice;
    return (Choice){0};
}

Choice qemu_arguments_choice(xmlNode *root) {
    Choice choice = {0};

    FOREACH_QEMU_ARGUMENT (argument, root)
        if (choice.mechanism == MECHANISM_NONE && xml_attribute(argument, "value"))
            choice = argument_choice(xml_attribute(argument, "value"));
    return choice;
}

L1Grant qemu_arguments_grant(xmlNode *root) {
    FOREACH_QEMU_ARGUMENT (argument, root) {
        const char *value = xml_attribute(argument, "value");
        bool real = value && startswith(value, L1_OBJECT);
        const char *asids = real    ? find_property(value, "asids")
                            : value ? startswith(value, L1_STAND_IN_OBJECT)
                                    : NULL;

        if (real || asids)
            return (L1Grant){.present = true,
                             .asids = asids ? MIN_OF(strtoull(asids, NULL, 0), UINT32_MAX) : 0};
    }
    return (L1Grant){0};
}

/* Only numbers go into the file: nothing in it is anybody's text. */
char *qemu_ranges_format(const Target *target, const RangeSet *ranges) {
    _cleanup_(string_list_done) StringList groups = {0};

    for (size_t i = 0; i < ranges->count; i++) {
        uint64_t base = ranges->items[i].base_mib * MIB, size = ranges->items[i].size_mib * MIB;

        string_list_addf(&groups, RANGE_COMMENT "0x%" PRIx64 " 0x%" PRIx64 "\n[object \"nsev-range%zu\"]\n",
                         base, size, i);
        string_list_addf(&groups,
                         target->rehearse ? "  qom-type = \"authz-simple\"\n  identity = \"0x%" PRIx64
                                            "+0x%" PRIx64 "\"\n"
                                          : "  qom-type = \"sev-address-range\"\n  base = \"0x%" PRIx64
                                            "\"\n  size = \"0x%" PRIx64 "\"\n",
                         base, size);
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

#define QOM_GET(path, property) \
    "{\"execute\": \"qom-get\", \"arguments\": {\"path\": \"" path "\", \"property\": \"" property "\"}}"

/* libvirt's own virDomainGetLaunchSecurityInfo() fails for SNP guests. */
const char *qemu_confirm_command(const Target *target, Choice choice) {
    if (target->rehearse)
        return QOM_GET("/objects/" OBJECT_ID, "identity");
    if (choice.mechanism == MECHANISM_PASSTHROUGH)
        return QOM_GET("/machine/confidential-guest-support", "variant");
    return "{\"execute\": \"query-sev\"}";
}

bool qemu_reply_confirms(const Target *target, Choice choice, bool debug, const char *reply) {
    _cleanup_json_ json_t *message = json_loads(reply, 0, NULL);
    json_t *result = json_object_get(message, "return");

    if (target->rehearse)
        return streq_ptr(json_string_value(result), stand_in_identity(choice).text);
    if (choice.mechanism == MECHANISM_PASSTHROUGH)
        return streq_ptr(json_string_value(result), variant_names[choice.variant]);

    LaunchSecurity reported = qemu_reported_security(result);
    return reported.variant == choice.variant &&
           sev_policy_allows_debug(reported.variant, reported.policy) == debug;
}
