/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/table.h"
#include "cli/host/doctor.h"
#include "cli/host/probe.h"
#include "lib/base/paths.h"

static int command_config(const Arguments *arguments, json_t **ret, Error *error) {
    const char *operand = arguments->operands[0], *option = arguments->options[OPTION_SETTINGS];

    if (operand && option)
        return refuse(error, REFUSAL_INVALID, "both FILE and --settings name a file; leave one out");

    int r = settings_describe(operand ? operand : option, ret, error);
    if (r != 0)
        return r;
    return json_object_set_new(*ret, "valid", json_true()) < 0 ? -ENOMEM : 0;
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
    json_t *setting;
    size_t i;

    table_add_headings(&table, "SETTING", "VALUE", "FROM", NULL);
    json_array_foreach (json_object_get(result, "settings"), i, setting) {
        json_t *value = json_object_get(setting, "value");
        _cleanup_free_ char *encoded = json_dumps(value, JSON_ENCODE_ANY);
        bool from_file = streq(member_text(setting, "source"), "file");

        table.failed |= !encoded;
        table_add_plain(&table, "%s", member_text(setting, "name"));
        table_add_plain(&table, "%s",
                        json_is_string(value) ? json_string_value(value)
                        : encoded             ? encoded
                                              : "");
        table_add_plain(&table, "%s", from_file ? member_text(result, "file") : "default");
    }
    table_print(&table);
}

const Command host_commands[] = {
    {"probe", NULL, "Say what this host offers, and how that is known",
     OPTIONS_PROBE | OPTION_BIT(OPTION_HOST_FACTS), command_probe, print_probe},
    {"doctor", NULL, "Check this host, and say how to mend what is wrong",
     OPTIONS_PROBE | OPTION_BIT(OPTION_POLICY), command_doctor, print_doctor},
    {"config check", "[FILE]", "Check the settings file", OPTION_BIT(OPTION_SETTINGS), command_config,
     print_config_check},
    {"config show", NULL, "Show each setting and where its value came from", OPTION_BIT(OPTION_SETTINGS),
     command_config, print_config},
    {0},
};
