/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"
#include "lib/backend/table.h"
#include "lib/base/input.h"
#include "policy/admission.h"
#include "policy/rules.h"

static OPTION(host_facts_option, "host-facts", "FILE",
              "Do not ask nsevd; assume an empty host with these facts, as printed by 'probe --json'");
static OPTION(policy_option, "policy", "FILE", "Use this policy instead of the system's");
static OPTION(rehearse_option, "rehearse", NULL,
              "Leave encryption out of the XML, as 'nsevd --rehearse' does");
static OPTION_GROUP(offline_options, "With --host-facts:", &policy_option, &settings_option,
                    &rehearse_option);
static Option *const plan_options[] = {&host_facts_option, &host_option, &request_options, &offline_options,
                                       NULL};

static int plan_offline(const char *path, bool render, json_t **ret, Error *error) {
    Target target = {.rehearse = rehearse_option.value != NULL};
    RequestOptions options = request_from_options();
    _cleanup_(admission_done) Admission admission = {0};
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_(policy_done) Policy policy = {0};
    _cleanup_free_ char *xml = NULL;

    int r = input_read(path, &xml, error);
    if (r == 0)
        r = domain_parse_request(input_name(path), xml, &options, &domain, error);
    if (r == 0)
        r = domain_check_size(input_name(path), domain, error);
    keep_first(&r, host_facts_load(backends, host_facts_option.value, &target.host, error));
    keep_first(&r, settings_load(settings_option.value, &target.settings, error));
    keep_first(&r, policy_load(policy_option.value, &policy, error));
    if (r == 0)
        r = admission_run(&policy, &target, domain, &admission);
    if (r != 0)
        return r;

    *ret = admission_to_json(&admission, &target, domain, render);
    return *ret ? 0 : -ENOMEM;
}

static int plan(const char *path, bool render, json_t **ret, Error *error) {
    int r;

    if (host_facts_option.value && host_option.value)
        r = refuse(error, REFUSAL_INVALID, "--host-facts works without any nsevd; leave it or --host out");
    else if (host_facts_option.value)
        r = plan_offline(path, render, ret, error);
    else if (options_first_given(offline_options.members))
        r = refuse(
            error, REFUSAL_INVALID,
            "--policy, --settings and --rehearse need --host-facts, since nsevd uses its own; add it, or leave them out");
    else
        r = client_call_for_file(path, CALL_QUERY, render ? "Render" : "Plan", ret, error, "");
    if (r == REFUSAL_UNREACHABLE && !host_option.value)
        error_add(error, "to work without nsevd, give --host-facts");
    return r != 0 ? r : client_plan_result(*ret, error);
}

static int command_plan(char **operands, json_t **ret, Error *error) {
    return plan(operands[0], false, ret, error);
}

static int command_render(char **operands, json_t **ret, Error *error) {
    return plan(operands[0], true, ret, error);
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
    print_lines(stdout, STYLE_PLAIN, "because: ", result, "reasons");
    print_lines(stdout, STYLE_PLAIN, "changes: ", result, "changes");
    print_warnings(result);
}

static void print_rendering(json_t *result) {
    fputs(member_text(result, "xml"), stdout);
    print_remarks(result);
}

const Command plan_commands[] = {
    {"plan", "FILE", "Show what protection a domain would get, and why\nThis changes nothing.", plan_options,
     command_plan, print_plan},
    {"render", "FILE",
     "Print a domain's XML with nsev's changes applied\n"
     "This is the XML that libvirt would run. The changes are listed on standard error.",
     plan_options, command_render, print_rendering},
    {0},
};
