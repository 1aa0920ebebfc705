/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/table.h"
#include "cli/host/commands.h"

#include "lib/base/paths.h"
#include "lib/host/settings.h"

static int command_config(char **operands, json_t **ret, Error *error) {
    const char *operand = operands[0], *option = settings_option.value;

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

    table_add_headings(&table, "SETTING", "VALUE", "FROM");
    FOREACH_ITEM (setting, result, "settings") {
        json_t *value = json_object_get(setting, "value");
        _cleanup_free_ char *encoded = json_dumps(value, JSON_ENCODE_ANY);
        bool from_file = member_is(setting, "source", "file");

        table.failed |= !encoded;
        table_add_texts(&table, member_text(setting, "name"),
                        json_is_string(value) ? json_string_value(value)
                        : encoded             ? encoded
                                              : "",
                        from_file ? member_text(result, "file") : "default");
    }
    table_print(&table);
}

const Command config_commands[] = {
    {"config check", "[FILE]", "Check the settings file", OPTION_LIST(&settings_option), command_config,
     print_config_check},
    {"config show", NULL, "Show each setting and where its value came from", OPTION_LIST(&settings_option),
     command_config, print_config},
    {0},
};
