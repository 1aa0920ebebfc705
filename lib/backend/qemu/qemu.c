/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/qemu.h"

#include "lib/sev/guest-policy.h"

#define MEMORY_ID "nsev-ram"
#define PASSTHROUGH_OBJECT "sev-passthrough-guest,id=" QEMU_PROTECTION_OBJECT_ID ",variant="
#define L1_OBJECT "sev-nested,"

const char *const l1_cpu_features[] = {"svm", "npt", "nrip-save", "flushbyasid", "lbrv", NULL};

/*
 * The guest's RAM may lie at any address of L1's, and a named CPU model has only 40 address bits. libvirt 9.0
 * does not allow <maxphysaddr mode='passthrough'> with such a model.
 */
static void add_address_width(const GuestSpec *guest, StringList *arguments) {
    if (!guest->has_address_width)
        string_list_add_option(arguments, "-global", "x86_64-cpu.host-phys-bits=on");
}

static void add_l1(const GuestSpec *guest, StringList *arguments) {
    string_list_add_option(arguments, "-object",
                           L1_OBJECT "id=" QEMU_L1_OBJECT_ID ",asids=%" PRIu64 ",passthrough=%s%s",
                           guest->l1_asids, guest->l1_passthrough ? "on" : "off",
                           guest->l1_vmsas > 0 ? short_text(",vmsas=%" PRIu64, guest->l1_vmsas).text : "");
    for (const char *const *feature = l1_cpu_features; *feature; feature++)
        string_list_add_option(arguments, "-global", "x86_64-cpu.%s=on", *feature);
    add_address_width(guest, arguments);
    /* L1 tells from its CPU's name that it is emulated, and a named model would hide that. */
    if (guest->host_is_emulated)
        string_list_add_option(arguments, "-global", "x86_64-cpu.model-id=AMD EPYC (emulated by QEMU TCG)");
}

static void add_arguments(const GuestSpec *guest, StringList *arguments) {
    const char *device = guest->memory_device;

    if (guest->is_l1)
        add_l1(guest, arguments);
    if (guest->has_launch_security)
        return;

    if (guest->choice.mechanism == MECHANISM_PASSTHROUGH)
        string_list_add_option(arguments, "-object", PASSTHROUGH_OBJECT "%s",
                               variant_names[guest->choice.variant]);
    else
        string_list_add_option(arguments, "-object", "sev-snp-guest,id=" QEMU_PROTECTION_OBJECT_ID ",%s%s%s",
                               guest->snp_properties, device ? ",mem-path=" : "", device ? device : "");
    string_list_add_option(arguments, "-machine", "confidential-guest-support=" QEMU_PROTECTION_OBJECT_ID);
    /* The last -machine wins, so libvirt's own memory backend goes unused. */
    if (device) {
        string_list_add_option(arguments, "-object",
                               "memory-backend-file,id=" MEMORY_ID ",size=%" PRIu64
                               "M,mem-path=%s,share=on,prealloc=off",
                               guest->memory_mib, device);
        string_list_add_option(arguments, "-machine", "memory-backend=" MEMORY_ID);
    }
    if (choice_has_ranges(guest->choice))
        add_address_width(guest, arguments);
}

static ShortText format_range(uint64_t base, uint64_t size) {
    return short_text("  qom-type = \"sev-address-range\"\n  base = \"0x%" PRIx64 "\"\n  size = \"0x%" PRIx64
                      "\"\n",
                      base, size);
}

const char *qemu_find_property(const char *argument, const char *name) {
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

static Choice read_choice(const char *argument) {
    FOREACH_CHOICE (choice)
        if (streq_ptr(startswith(argument, PASSTHROUGH_OBJECT), variant_names[choice->variant]))
            return (Choice){MECHANISM_PASSTHROUGH, choice->variant};
    return (Choice){0};
}

static const char *read_l1_asids(const char *argument) {
    const char *asids = qemu_find_property(argument, "asids");

    return !startswith(argument, L1_OBJECT) ? NULL : asids ? asids : "0";
}

/* libvirt's own virDomainGetLaunchSecurityInfo() fails for SNP guests. */
static const char *confirm_command(Choice choice) {
    if (choice.mechanism == MECHANISM_PASSTHROUGH)
        return QMP_QOM_GET("/machine/confidential-guest-support", "variant");
    return "{\"execute\": \"query-sev\"}";
}

Variant qemu_read_sev_info(json_t *answer, uint64_t *ret_policy) {
    bool snp = member_is(answer, "sev-type", "sev-snp");
    json_t *policy = json_object_get(answer, snp ? "snp-policy" : "policy");
    bool enabled = member_is_true(answer, "enabled") && json_is_integer(policy);

    *ret_policy = enabled ? (uint64_t)json_integer_value(policy) : 0;
    return enabled ? sev_policy_variant(snp, *ret_policy) : VARIANT_NONE;
}

static bool confirms(Choice choice, bool debug, json_t *answer) {
    uint64_t policy;

    if (choice.mechanism == MECHANISM_PASSTHROUGH)
        return streq_ptr(json_string_value(answer), variant_names[choice.variant]);
    return qemu_read_sev_info(answer, &policy) == choice.variant &&
           sev_policy_allows_debug(choice.variant, policy) == debug;
}

const Hypervisor qemu_hypervisor = {
    .encrypts = true,
    .domain_type = "kvm",
    .domain_type_reason = "SEV needs KVM",
    .convertible_types = WORDS("kvm", "qemu"),
    .other_type_problem = "is not a QEMU guest; SEV needs type='kvm'",
    .add_arguments = add_arguments,
    .arguments_verb = "set up",
    .format_range = format_range,
    .read_choice = read_choice,
    .read_l1_asids = read_l1_asids,
    .confirm_command = confirm_command,
    .confirms = confirms,
    .unconfirmed_evidence = "planned",
};
