/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <inttypes.h>

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"
#include "lib/base/input.h"
#include "lib/base/text.h"
#include "policy/admission.h"
#include "policy/load.h"

static int judge_alone(const Arguments *arguments, bool render, json_t **ret, Error *error) {
    Target target = {.rehearse = arguments->options[OPTION_REHEARSE] != NULL};
    RequestOptions options = arguments_request(arguments);
    _cleanup_(admission_done) Admission admission = {0};
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_(policy_done) Policy policy = {0};
    _cleanup_free_ char *xml = NULL;

    int r = input_read(arguments->operands[0], &xml, error);
    if (r == 0)
        r = domain_parse_new(input_name(arguments->operands[0]), xml, &options, &domain, error);
    keep_first(&r, host_facts_load(arguments->options[OPTION_HOST_FACTS], &target.host, error));
    keep_first(&r, settings_load(arguments->options[OPTION_SETTINGS], &target.settings, error));
    keep_first(&r, policy_load(arguments->options[OPTION_POLICY], &policy, error));
    if (r == 0)
        r = admission_run(&policy, &target, &(Usage){0}, domain, ADMIT_NOW, &admission);
    if (r != 0)
        return r;

    *ret = admission_to_json(&admission, &target, domain, render);
    return *ret ? 0 : -ENOMEM;
}

static int judge(const Arguments *arguments, bool render, json_t **ret, Error *error) {
    const char *const *options = arguments->options;
    int r;

    if (options[OPTION_HOST_FACTS] && options[OPTION_HOST])
        r = refuse(error, REFUSAL_INVALID, "--host-facts works without any nsevd; leave it or --host out");
    else if (options[OPTION_HOST_FACTS])
        r = judge_alone(arguments, render, ret, error);
    else if (options[OPTION_POLICY] || options[OPTION_SETTINGS] || options[OPTION_REHEARSE])
        r = refuse(
            error, REFUSAL_INVALID,
            "--policy, --settings and --rehearse need --host-facts, as nsevd has its own; add it, or leave them out");
    else
        r = client_call_with_domain(CALL_QUERY, render ? "Render" : "Plan", arguments, ret, error, "");
    return r != 0 ? r : client_plan_result(*ret, error);
}

static int command_plan(const Arguments *arguments, json_t **ret, Error *error) {
    return judge(arguments, false, ret, error);
}

static int command_render(const Arguments *arguments, json_t **ret, Error *error) {
    return judge(arguments, true, ret, error);
}

static void print_plan(json_t *result) {
    _cleanup_table_ Table table = {.alignment = "ll"};
    const char *pool;
    json_t *amount;

    if (!member_is_true(result, "admitted"))
        return;

    table_add_field(&table, "Guest", "%s would be admitted", member_text(result, "name"));
    add_placement_fields(&table, result);
    json_object_foreach (json_object_get(result, "charges"), pool, amount) {
        int index = word_lookup(pool_names, pool);
        const char *unit = index < 0 || json_integer_value(amount) == 1 ? "" : pool_unit((Pool)index);

        table_add_field(&table, "Takes", "%" JSON_INTEGER_FORMAT "%s%s of %s", json_integer_value(amount),
                        *unit ? " " : "", unit, pool);
    }
    table_print(&table);
    print_protection(result);

    putchar('\n');
    print_lines(stdout, STYLE_PLAIN, "because: ", json_object_get(result, "reasons"));
    print_lines(stdout, STYLE_PLAIN, "changes: ", json_object_get(result, "changes"));
    print_lines(stderr, STYLE_WARNING, "warning: ", json_object_get(result, "warnings"));
}

static void print_rendering(json_t *result) {
    fputs(member_text(result, "xml"), stdout);
    print_remarks(result);
}

#define OPTIONS_ALONE                                                                          \
    (OPTION_BIT(OPTION_HOST_FACTS) | OPTION_BIT(OPTION_POLICY) | OPTION_BIT(OPTION_SETTINGS) | \
     OPTION_BIT(OPTION_REHEARSE))

const Command plan_commands[] = {
    {"plan", "FILE", "Say what a domain would get now, and why, changing nothing",
     OPTIONS_REQUEST | OPTIONS_ALONE, command_plan, print_plan},
    {"render", "FILE", "Print the XML that libvirt would run for a domain", OPTIONS_REQUEST | OPTIONS_ALONE,
     command_render, print_rendering},
    {0},
};
