/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"

static OPTION(adopt_all_option, "all", NULL, "Adopt every domain that nsev does not manage yet");
static OPTION(disown_all_option, "all", NULL, "Disown every guest that nsev manages");
static OPTION(dry_run_option, "dry-run", NULL, "Show what would change, but change nothing");
static OPTION(change_firmware_option, "change-firmware", NULL,
              "Switch the domain to UEFI (OVMF) if it needs that; its disk must be able to boot under UEFI");

/* Adds the outcome to `domain`. A refusal of one domain does not stop the others. */
static int convert(bool adopt, bool managed, json_t *domain, int *refusal, Error *error) {
    bool dry_run = dry_run_option.value;
    _cleanup_(error_done) Error reasons = {0};
    _cleanup_json_ json_t *result = NULL;
    const char *uuid = member_text(domain, "uuid");

    int r = adopt ? client_call_for(&(DomainArgument){.guest = uuid}, CALL_JOB, "Adopt", &result, &reasons,
                                    "bb", change_firmware_option.value != NULL, dry_run)
                  : client_call(CALL_JOB, "Disown", &result, &reasons, "sb", uuid, dry_run);
    FOREACH_STRING (reason, &reasons.reasons)
        error_add(error, "%s: %s", member_text(domain, "name"), *reason);
    if (r < 0 || r == REFUSAL_UNREACHABLE)
        return r;
    keep_first(refusal, r);

    const char *outcome = r != 0                                                     ? "refused"
                          : managed == adopt && member_count(result, "changes") == 0 ? "unchanged"
                          : dry_run ? (adopt ? "would be adopted" : "would be disowned")
                                    : (adopt ? "adopted" : "disowned");
    json_t *more = json_pack(
        "{s:s, s:o, s:O*, s:O*}", "outcome", outcome, "reasons", json_from_string_list(&reasons.reasons),
        "changes", json_object_get(result, "changes"), "warnings", json_object_get(result, "warnings"));
    return json_object_update_new(domain, more) < 0 ? -ENOMEM : 0;
}

static int convert_chosen(const char *wanted, bool all, bool adopt, json_t **ret, Error *error) {
    _cleanup_json_ json_t *everything = NULL, *ours = NULL, *chosen = json_array();
    int refusal = 0;

    if (!wanted == !all)
        return refuse(error, REFUSAL_INVALID, "name one domain, or give --all");

    int r = client_call(CALL_JOB, "ListDomains", &everything, error, "");
    if (r == 0)
        r = client_list_guests(&ours, error);
    FOREACH_ITEM (domain, everything, "domains") {
        bool managed = member_find(ours, "guests", "uuid", member_text(domain, "uuid"));

        if (r != 0 || !(wanted ? guest_is_named(domain, wanted) : managed != adopt))
            continue;
        r = convert(adopt, managed, domain, &refusal, error);
        if (r == 0 && json_array_append(chosen, domain) < 0)
            r = -ENOMEM;
    }
    if (r != 0)
        return r;
    if (wanted && json_array_size(chosen) == 0)
        return refuse(error, REFUSAL_NOT_FOUND, "libvirt has no domain \"%.255s\"; see 'virsh list --all'",
                      wanted);
    *ret = json_pack("{s:O}", "domains", chosen);
    return *ret ? refusal : -ENOMEM;
}

static int command_adopt(char **operands, json_t **ret, Error *error) {
    return convert_chosen(operands[0], adopt_all_option.value, true, ret, error);
}

static int command_disown(char **operands, json_t **ret, Error *error) {
    return convert_chosen(operands[0], disown_all_option.value, false, ret, error);
}

static void print_conversions(json_t *result) {
    if (member_count(result, "domains") == 0)
        puts("There is nothing to do.");
    FOREACH_ITEM (domain, result, "domains") {
        printf("%s: %s\n", member_text(domain, "name"), member_text(domain, "outcome"));
        print_lines(stdout, STYLE_PLAIN, "  ", domain, "changes");
        print_lines(stdout, STYLE_WARNING, "  warning: ", domain, "warnings");
    }
}

static int command_set(char **operands, json_t **ret, Error *error) {
    if (!options_first_given(OPTION_LIST(&request_options)))
        return refuse(error, REFUSAL_INVALID,
                      "there is nothing to set; give an option such as --min-variant");
    return client_call_for(&(DomainArgument){.guest = operands[0]}, CALL_JOB, "SetRequest", ret, error, "bb",
                           change_firmware_option.value != NULL, dry_run_option.value != NULL);
}

static void print_set(json_t *result) {
    if (member_count(result, "changes") == 0) {
        puts("The guest has that request already.");
    } else if (dry_run_option.value) {
        print_lines(stdout, STYLE_PLAIN, "would change: ", result, "changes");
        print_warnings(result);
    } else {
        print_outcome(result);
    }
}

const Command adopt_commands[] = {
    {"set", "GUEST",
     "Change the protection that a guest asks for\n"
     "What you leave out stays as it is. A running guest changes only at its next start.",
     OPTION_LIST(&request_options, &dry_run_option, &change_firmware_option, &host_option), command_set,
     print_set},
    {"adopt", "[DOMAIN]",
     "Let nsev manage an existing libvirt domain\nA running domain is protected only from its next start.",
     OPTION_LIST(&request_options, &adopt_all_option, &dry_run_option, &change_firmware_option, &host_option),
     command_adopt, print_conversions},
    {"disown", "[GUEST]",
     "Hand a guest back to plain libvirt\n"
     "This undoes all of nsev's changes, including the encryption that it added.",
     OPTION_LIST(&disown_all_option, &dry_run_option, &host_option), command_disown, print_conversions},
    {0},
};
