/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"
#include "lib/base/input.h"
#include "lib/base/paths.h"
#include "lib/host/settings.h"
#include "policy/rules.h"

static OPTION(against_running_option, "against-running", NULL,
              "Also ask nsevd which running guests this policy would refuse");

static int check_running_guests(const char *text, json_t *result, Error *error) {
    _cleanup_json_ json_t *reply = NULL;

    int r = client_call(CALL_JOB, "TryPolicy", &reply, error, "s", text);
    if (r == 0 && json_object_update(result, reply) < 0)
        return -ENOMEM;
    if (r == 0 && (member_count(reply, "guests") > 0 || member_is_true(reply, "refuses_unmanaged")))
        return refuse(
            error, REFUSAL_POLICY,
            "these guests would go on running under this policy, but could not start again as they are");
    return r;
}

static int command_policy_check(char **operands, json_t **ret, Error *error) {
    _cleanup_(policy_done) Policy policy = {0};
    _cleanup_free_ char *text = NULL;

    int r = input_read(operands[0], &text, error);
    if (r == 0)
        r = policy_parse(input_name(operands[0]), text, &policy, error);
    if (r != 0)
        return r;
    *ret = policy_to_json(&policy);
    if (json_object_set_new(*ret, "valid", json_true()) < 0)
        return -ENOMEM;
    return against_running_option.value ? check_running_guests(text, *ret, error) : 0;
}

static void add_joined(Table *table, const StringList *items, const char *separator, const char *if_none) {
    _cleanup_free_ char *text = string_list_join(items, separator);

    table->failed |= !text || items->failed;
    table_add_texts(table, isempty(text) ? if_none : text);
}

/* `value` is a string or a list of them. */
static void add_words(Table *table, json_t *value, const char *separator, const char *if_none) {
    _cleanup_(string_list_done) StringList words = {0};

    if (json_is_string(value))
        string_list_add(&words, json_string_value(value));
    FOREACH_ELEMENT (word, value)
        string_list_add(&words, json_string_value(word));
    add_joined(table, &words, separator, if_none);
}

static void list_amounts(json_t *object, StringList *ret) {
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value)
        if (json_is_string(value))
            string_list_addf(ret, "%s %s", key, json_string_value(value));
        else
            string_list_addf(ret, "%s %" JSON_INTEGER_FORMAT, key, json_integer_value(value));
}

static void add_rule(Table *table, json_t *rule) {
    _cleanup_(string_list_done) StringList quota = {0};
    bool debug = member_is_true(rule, "allow_debug");

    list_amounts(json_object_get(rule, "quota"), &quota);
    table_add_texts(table, member_text(rule, "name"));
    add_words(table, json_object_get(json_object_get(rule, "match"), "tenant"), ", ", "");
    add_words(table, json_object_get(rule, "mechanisms"), ", then ", "none: refused");
    table_add_texts(table, member_text(rule, "min_variant"));
    table_add(table, debug ? STYLE_WARNING : STYLE_PLAIN, debug ? "allowed" : "no");
    add_words(table, json_object_get(rule, "networks"), ", ", "none");
    add_joined(table, &quota, ", ", "none");
}

static void print_particulars(json_t *rule) {
    _cleanup_(string_list_done) StringList guarantees = {0};
    const char *name = member_text(rule, "name");

    if (member_is_true(rule, "allow_vmsa_pool"))
        printf("The SEV-ES L1s of rule \"%s\" may have passthrough, and so harm other SEV-ES guests.\n",
               name);
    if (member_is_true(rule, "require_xpti"))
        printf("Under Xen, rule \"%s\" demands page-table isolation.\n", name);
    if (!member_is(rule, "min_attestation", "none"))
        printf("Rule \"%s\" demands at least %s attestation.\n", name, member_text(rule, "min_attestation"));
    list_amounts(json_object_get(rule, "guarantee"), &guarantees);
    FOREACH_STRING (guarantee, &guarantees)
        printf("The tenants of rule \"%s\" together are guaranteed %s.\n", name, *guarantee);
}

static void print_defaults(json_t *result) {
    FOREACH_ITEM (given, result, "defaults") {
        json_t *request = json_object_get(given, "request"), *value;
        const char *key;

        printf("A guest named %s that has no <nsev:guest> gets",
               member_text(json_object_get(given, "match"), "name"));
        json_object_foreach (request, key, value)
            printf(" %s=\"%s\"", key, json_string_value(value));
        puts(".");
    }
}

static void print_refused(json_t *result) {
    FOREACH_ITEM (guest, result, "guests") {
        printf("\nIt would refuse %s:\n", member_text(guest, "name"));
        print_lines(stdout, STYLE_PLAIN, "  ", guest, "reasons");
    }
    if (member_is_true(result, "refuses_unmanaged"))
        puts("\nIt would refuse the running SEV guests that nsev does not manage.");
    else if (json_object_get(result, "guests") && member_count(result, "guests") == 0)
        puts("\nIt would admit every running guest and reservation.");
}

static void print_policy(json_t *result) {
    _cleanup_table_ Table table = {.alignment = "lllllll"};

    table_add_headings(&table, "RULE", "TENANTS", "MECHANISMS", "AT LEAST", "DEBUG", "NETWORKS",
                       "QUOTA FOR EACH TENANT");
    FOREACH_ITEM (rule, result, "rules")
        add_rule(&table, rule);

    puts("The policy is valid.\n");
    table_print(&table);
    printf("\nPassthrough is for %s at a time.\nSEV guests that nsev does not manage are %s.\n",
           member_is(result, "passthrough_tenants", "many") ? "many tenants" : "one tenant",
           member_is(result, "unmanaged", "refuse") ? "refused" : "counted, and left alone");
    FOREACH_ITEM (rule, result, "rules")
        print_particulars(rule);
    print_defaults(result);
    print_refused(result);
    print_remarks(result);
}

static int command_policy_reload(_unused_ char **operands, json_t **ret, Error *error) {
    return client_call(CALL_JOB, "Reload", ret, error, "");
}

static void print_reload(json_t *result) {
    puts("nsevd has loaded the policy.");
    print_remarks(result);
}

static int command_config(char **operands, json_t **ret, Error *error) {
    const char *operand = operands[0], *option = settings_option.value;

    if (operand && option)
        return refuse(error, REFUSAL_INVALID, "both FILE and --settings name a file; leave one out");

    int r = settings_describe(operand ? operand : option, ret, error);
    return r == 0 && json_object_set_new(*ret, "valid", json_true()) < 0 ? -ENOMEM : r;
}

static void print_config_check(json_t *result) {
    const char *file = member_text(result, "file");

    if (*file)
        printf("The settings in %s are valid.\n", file);
    else
        puts("There is no " NSEV_SETTINGS_PATH ", so the defaults apply.");
}

static void print_config(json_t *result) {
    _cleanup_table_ Table table = {.alignment = "lll"};

    table_add_headings(&table, "SETTING", "VALUE", "FROM");
    FOREACH_ITEM (setting, result, "settings") {
        json_t *value = json_object_get(setting, "value");
        _cleanup_free_ char *encoded = json_dumps(value, JSON_ENCODE_ANY);

        table.failed |= !encoded;
        table_add_texts(&table, member_text(setting, "name"),
                        json_is_string(value) ? json_string_value(value)
                        : encoded             ? encoded
                                              : "",
                        member_is(setting, "source", "file") ? member_text(result, "file") : "default");
    }
    table_print(&table);
}

const Command policy_commands[] = {
    {"policy check", "FILE", "Check a policy file and show its rules",
     OPTION_LIST(&against_running_option, &host_option), command_policy_check, print_policy},
    {"policy reload", NULL,
     "Make nsevd read its policy again\nIf the new policy is invalid, the old one stays in force.",
     OPTION_LIST(&host_option), command_policy_reload, print_reload},
    {"config check", "[FILE]", "Check the settings file", OPTION_LIST(&settings_option), command_config,
     print_config_check},
    {"config show", NULL, "Show each setting and where its value came from", OPTION_LIST(&settings_option),
     command_config, print_config},
    {0},
};
