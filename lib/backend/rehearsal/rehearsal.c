/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Launches guests under software emulation, without encryption. */

#include "lib/backend/rehearsal/rehearsal.h"

static void add_arguments(_unused_ const Target *target, Choice choice, const Domain *domain,
                          StringList *arguments) {
    if (domain->l1.node)
        string_list_add_option(arguments, "-object", QEMU_L1_STAND_IN_OBJECT "%" PRIu64,
                               domain->l1.grant.asids);
    string_list_add_option(arguments, "-object", QEMU_STAND_IN_OBJECT "%s",
                           qemu_stand_in_identity(choice).text);
}

static ShortText format_range(uint64_t base, uint64_t size) {
    return short_text("  qom-type = \"authz-simple\"\n  identity = \"0x%" PRIx64 "+0x%" PRIx64 "\"\n", base,
                      size);
}

static int confirm(Inquiry *inquiry) {
    _cleanup_json_ json_t *question = qom_get("/objects/" QEMU_PROTECTION_OBJECT_ID, "identity"),
                          *answer = NULL;

    int r = qemu_ask(inquiry, question, &inquiry->answer, &answer);
    inquiry->confirmed = streq_ptr(json_string_value(answer), qemu_stand_in_identity(inquiry->choice).text);
    return r;
}

static const QemuHypervisor emulator = {
    {QEMU_MEMBERS, .unconfirmed_evidence = "rehearsed", .format_range = format_range, .confirm = confirm},
    .domain_type = "qemu",
    .domain_type_reason = "a rehearsal uses software emulation",
    .add_arguments = add_arguments,
    .arguments_verb = "stand in for",
};

const Backend rehearsal_backend = {.name = "rehearsal", .hypervisor = &emulator.common};
