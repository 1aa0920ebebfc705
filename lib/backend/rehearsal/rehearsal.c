/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Launches guests under software emulation, without encryption. What would have been set up is named in
 * objects that stock QEMU accepts and never uses. The rehearsed host's own row still does the checking.
 */

#include "lib/backend/qemu/qemu.h"

#define STAND_IN_OBJECT "authz-simple,id=" QEMU_PROTECTION_OBJECT_ID ",identity="
#define L1_STAND_IN_OBJECT "authz-simple,id=" QEMU_L1_OBJECT_ID ",identity=rehearsal:asids:"

static ShortText identity_of(Choice choice) {
    return short_text("rehearsal:%s:%s", mechanism_names[choice.mechanism], variant_names[choice.variant]);
}

static void add_arguments(const GuestSpec *guest, StringList *arguments) {
    if (guest->is_l1)
        string_list_add_option(arguments, "-object", L1_STAND_IN_OBJECT "%" PRIu64, guest->l1_asids);
    string_list_add_option(arguments, "-object", STAND_IN_OBJECT "%s", identity_of(guest->choice).text);
}

static ShortText format_range(uint64_t base, uint64_t size) {
    return short_text("  qom-type = \"authz-simple\"\n  identity = \"0x%" PRIx64 "+0x%" PRIx64 "\"\n", base,
                      size);
}

static Choice read_choice(const char *argument) {
    const char *identity = startswith(argument, STAND_IN_OBJECT);

    FOREACH_CHOICE (choice)
        if (identity && streq(identity, identity_of(*choice).text))
            return *choice;
    return (Choice){0};
}

static const char *read_l1_asids(const char *argument) {
    return startswith(argument, L1_STAND_IN_OBJECT);
}

static const char *confirm_command(_unused_ Choice choice) {
    return QMP_QOM_GET("/objects/" QEMU_PROTECTION_OBJECT_ID, "identity");
}

static bool confirms(Choice choice, _unused_ bool debug, json_t *answer) {
    return streq_ptr(json_string_value(answer), identity_of(choice).text);
}

static const Hypervisor emulator = {
    .emulates = true,
    .domain_type = "qemu",
    .domain_type_reason = "a rehearsal uses software emulation",
    .add_arguments = add_arguments,
    .arguments_verb = "stand in for",
    .format_range = format_range,
    .read_choice = read_choice,
    .read_l1_asids = read_l1_asids,
    .confirm_command = confirm_command,
    .confirms = confirms,
    .unconfirmed_evidence = "rehearsed",
};

const Backend rehearsal_backend = {.name = "rehearsal", .hypervisor = &emulator};
