/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"
#include "lib/base/uuid.h"

static bool is_named(json_t *domain, const char *wanted) {
    Uuid uuid;

    return streq(member_text(domain, "name"), wanted) ||
           (uuid_parse(wanted, &uuid) && streq(member_text(domain, "uuid"), uuid.text));
}

static bool is_listed(json_t *guests, json_t *domain) {
    json_t *guest;
    size_t i;

    json_array_foreach (guests, i, guest)
        if (streq(member_text(guest, "uuid"), member_text(domain, "uuid")))
            return true;
    return false;
}

/* Adds the outcome to `domain`. A refusal of one domain does not stop the others. */
static int convert(const Arguments *arguments, bool adopt, json_t *domain, int *refusal, Error *error) {
    bool dry_run = arguments->options[OPTION_DRY_RUN];
    _cleanup_(error_done) Error reasons = {0};
    _cleanup_json_ json_t *result = NULL;
    const char *uuid = member_text(domain, "uuid");

    int r = adopt ? client_call_with_options(CALL_JOB, "Adopt", uuid, arguments, &result, &reasons, "bb",
                                             arguments->options[OPTION_CHANGE_FIRMWARE] != NULL, dry_run)
                  : client_call(CALL_JOB, "Disown", &result, &reasons, "sb", uuid, dry_run);
    FOREACH_STRING (reason, &reasons.reasons)
        error_add(error, "%s: %s", member_text(domain, "name"), *reason);
    if (r < 0 || r == REFUSAL_UNREACHABLE)
        return r;
    keep_first(refusal, r);

    const char *outcome = r != 0    ? "refused"
                          : dry_run ? (adopt ? "would be adopted" : "would be disowned")
                                    : (adopt ? "adopted" : "disowned");
    json_t *more = json_pack(
        "{s:s, s:o, s:O*, s:O*}", "outcome", outcome, "reasons", json_from_string_list(&reasons.reasons),
        "changes", json_object_get(result, "changes"), "warnings", json_object_get(result, "warnings"));
    return json_object_update_new(domain, more) < 0 ? -ENOMEM : 0;
}

static int convert_chosen(const Arguments *arguments, bool adopt, json_t **ret, Error *error) {
    _cleanup_json_ json_t *everything = NULL, *ours = NULL, *chosen = json_array();
    const char *wanted = arguments->operands[0];
    int refusal = 0;
    json_t *domain;
    size_t i;

    if (!wanted == !arguments->options[OPTION_ALL])
        return refuse(error, REFUSAL_INVALID, "name one domain, or give --all");

    int r = client_call(CALL_JOB, "ListDomains", &everything, error, "");
    if (r == 0)
        r = client_call(CALL_QUERY, "List", &ours, error, "");
    json_array_foreach (json_object_get(everything, "domains"), i, domain) {
        bool due = is_listed(json_object_get(ours, "guests"), domain) != adopt;

        if (r != 0 || !(wanted ? is_named(domain, wanted) : due))
            continue;
        if (due)
            r = convert(arguments, adopt, domain, &refusal, error);
        else if (json_object_set_new(domain, "outcome", json_string("unchanged")) < 0)
            r = -ENOMEM;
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

static int command_adopt(const Arguments *arguments, json_t **ret, Error *error) {
    return convert_chosen(arguments, true, ret, error);
}

static int command_disown(const Arguments *arguments, json_t **ret, Error *error) {
    return convert_chosen(arguments, false, ret, error);
}

static void print_conversions(json_t *result) {
    json_t *domains = json_object_get(result, "domains"), *domain;
    size_t i;

    if (json_array_size(domains) == 0)
        puts("There is nothing to do.");
    json_array_foreach (domains, i, domain) {
        printf("%s: %s\n", member_text(domain, "name"), member_text(domain, "outcome"));
        print_lines(stdout, STYLE_PLAIN, "  ", json_object_get(domain, "changes"));
        print_lines(stdout, STYLE_WARNING, "  warning: ", json_object_get(domain, "warnings"));
    }
}

#define OPTIONS_CONVERT (OPTION_BIT(OPTION_ALL) | OPTION_BIT(OPTION_DRY_RUN))

const Command adopt_commands[] = {
    {"adopt", "[DOMAIN]", "Make an existing libvirt domain nsev's, from its next start",
     OPTIONS_REQUEST | OPTIONS_CONVERT | OPTION_BIT(OPTION_CHANGE_FIRMWARE), command_adopt,
     print_conversions},
    {"disown", "[GUEST]", "Give a guest back to plain libvirt, undoing what nsev changed", OPTIONS_CONVERT,
     command_disown, print_conversions},
    {0},
};
