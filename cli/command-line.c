/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/command-line.h"

#include <argp.h>
#include <assert.h>

#define FOREACH_COMMAND(command, tables)                                    \
    for (const CommandTable *_table = (tables); _table->commands; _table++) \
        for (const Command *command = _table->commands; (command)->name; (command)++)

#define ENTRIES_MAX 192

enum {
    KEY_VERSION = 256,
    KEY_FIRST_OPTION, /* plus the index of its entry */
};

/* argp's table for one command, and the state of a run through the command line. */
typedef struct Parser {
    const Command *command; /* NULL while it is being looked for */
    struct argp_option entries[ENTRIES_MAX + 1];
    Option *options[ENTRIES_MAX]; /* by entry; NULL unless the command takes it */
    const char *names[ENTRIES_MAX + 1];
    int n_entries, n_names, n_groups;

    CommandLine *line;
    size_t n_words;
    int position; /* in argv, of the word that argp reads next */
    int result;
    Error *error;
} Parser;

static const struct argp_option *find_entry(const Parser *parser, const char *name) {
    for (const struct argp_option *entry = parser->entries; entry < parser->entries + parser->n_entries;
         entry++)
        if (streq_ptr(entry->name, name))
            return entry;
    return NULL;
}

static void add_entry(Parser *parser, struct argp_option entry, Option *option) {
    assert(parser->n_entries < ENTRIES_MAX);
    if (entry.name)
        parser->names[parser->n_names++] = entry.name;
    parser->options[parser->n_entries] = option;
    parser->entries[parser->n_entries++] = entry;
}

/* `own` is false for the options of another command, which are known only in order to be refused. */
static void add_options(Parser *parser, Option *const *options, int group, bool own) {
    for (Option *option; options && (option = *options); options++) {
        bool has_heading = own && option->members && option->help;

        if (has_heading)
            add_entry(parser, (struct argp_option){.doc = option->help, .group = ++parser->n_groups}, NULL);
        if (option->members)
            add_options(parser, option->members, has_heading ? parser->n_groups : group, own);
        else if (!find_entry(parser, option->name))
            add_entry(parser,
                      (struct argp_option){option->name, KEY_FIRST_OPTION + parser->n_entries,
                                           option->placeholder, own ? 0 : OPTION_HIDDEN, option->help, group},
                      own ? option : NULL);
    }
}

static void add_own_options(Parser *parser) {
    add_options(parser, parser->command ? parser->command->options : NULL, ++parser->n_groups, true);
    add_options(parser, OPTION_LIST(&json_option), -1, true);
    add_entry(parser, (struct argp_option){"help", 'h', .doc = "Show this help", .group = -1}, NULL);
    add_entry(parser, (struct argp_option){"version", KEY_VERSION, .flags = OPTION_HIDDEN}, NULL);
}

static void take_option(Parser *parser, int index, const char *value) {
    Option *option = parser->options[index];

    if (option) {
        option->value = value;
        string_list_add(&option->values, value);
        keep_first(&parser->result, option->values.failed ? -ENOMEM : 0);
    } else if (parser->command) {
        parser->result = refuse(parser->error, REFUSAL_INVALID, "'%s' takes no --%s; see 'nsevctl %s --help'",
                                parser->command->name, parser->entries[index].name, parser->command->name);
    }
}

static error_t on_key(int key, char *value, struct argp_state *state) {
    Parser *parser = state->input;

    if (key == ARGP_KEY_ARG)
        parser->line->words[parser->n_words++] = value;
    else if (key == 'h')
        parser->line->help = true;
    else if (key == KEY_VERSION)
        parser->line->version = true;
    else if (key >= KEY_FIRST_OPTION && key < KEY_FIRST_OPTION + parser->n_entries)
        take_option(parser, key - KEY_FIRST_OPTION, value ? value : "");
    else
        return ARGP_ERR_UNKNOWN;
    parser->position = state->next;
    return 0;
}

/* argp's own message could not go into the JSON, and suggests nothing. */
static int refuse_option(const Parser *parser, const char *word) {
    const char *dashless = word + strspn(word, "-");
    _cleanup_free_ char *name = strndup(dashless, strcspn(dashless, "="));

    if (!name)
        return -ENOMEM;

    const struct argp_option *entry = startswith(word, "--") ? find_entry(parser, name) : NULL;
    if (entry && entry->arg)
        return refuse(parser->error, REFUSAL_INVALID, "%s needs a value", word);

    WordHint hint = word_hint(parser->names, name);
    return refuse(parser->error, REFUSAL_INVALID, "unknown option \"%.80s\"; %s", word,
                  startswith(hint.text, "did") ? hint.text : "see 'nsevctl --help'");
}

/*
 * argp also gets the names of the other commands' options. They may stand before the command, with their
 * values. And argp would otherwise read 'verify --all' as short for --allow-debug.
 */
static int parse(const CommandTable *tables, int argc, char *argv[], CommandLine *line, Error *error) {
    Parser parser = {.command = line->command, .line = line, .position = 1, .error = error};
    const struct argp argp = {parser.entries, .parser = on_key};
    error_t failure;

    add_own_options(&parser);
    FOREACH_COMMAND (other, tables)
        add_options(&parser, other->options, 0, false);

    /* argp stops at a mistake, but --json or --help may follow it. So go on, with that word as argv[0]. */
    while ((failure = argp_parse(&argp, argc, argv, ARGP_IN_ORDER | ARGP_SILENT, NULL, &parser)) == EINVAL) {
        argc -= parser.position;
        argv += parser.position;
        parser.position = 1;
        keep_first(&parser.result, refuse_option(&parser, argv[0]));
    }
    return failure != 0 ? -failure : parser.result;
}

static int find_command(const CommandTable *tables, char **words, CommandLine *line, Error *error) {
    const char *names[ENTRIES_MAX + 1] = {0};
    size_t n_names = 0;

    if (!words[0])
        return refuse(error, REFUSAL_INVALID, "no command was given; see 'nsevctl --help'");
    FOREACH_COMMAND (command, tables) {
        const char *rest = startswith(command->name, words[0]);

        if (rest && (!*rest || (*rest == ' ' && streq_ptr(words[1], rest + 1)))) {
            line->command = command;
            line->operands = words + (*rest ? 2 : 1);
            return 0;
        }
        assert(n_names < ENTRIES_MAX);
        names[n_names++] = command->name;
    }
    return refuse(error, REFUSAL_INVALID, "unknown command \"%.80s\"; %s", words[0],
                  word_hint(names, words[0]).text);
}

static int check_operands(const Command *command, char **operands, Error *error) {
    const char *operand = command->operand;

    if (!operand && operands[0])
        return refuse(error, REFUSAL_INVALID, "'%s' takes no arguments; see 'nsevctl %s --help'",
                      command->name, command->name);
    if (operand && !strstr(operand, "...") && (operands[0] ? operands[1] != NULL : *operand != '['))
        return refuse(error, REFUSAL_INVALID, "'%s' takes one %s; see 'nsevctl %s --help'", command->name,
                      operand, command->name);
    return 0;
}

/* The first run finds the command, and the second sets its options. */
int command_line_parse(const CommandTable *tables, int argc, char *argv[], CommandLine *ret, Error *error) {
    *ret = (CommandLine){.words = calloc((size_t)argc + 1, sizeof(char *))};
    if (!ret->words)
        return -ENOMEM;

    int r = parse(tables, argc, argv, ret, error);
    bool help_command = streq_ptr(ret->words[0], "help");

    ret->help |= help_command;
    if (r == 0)
        r = find_command(tables, ret->words + help_command, ret, error);
    if (r == 0)
        r = parse(tables, argc, argv, ret, error);
    return r != 0 ? r : check_operands(ret->command, ret->operands, error);
}

void command_print_help(const Command *command) {
    const char *operand = command->operand ? command->operand : "";
    Parser parser = {.command = command};
    int summary_length = (int)strcspn(command->help, "\n");
    ShortText name = short_text("nsevctl %s", command->name);
    char doc[512];

    add_own_options(&parser);
    snprintf(doc, sizeof(doc), "%.*s.%s%s", summary_length, command->help, command->help + summary_length,
             strstr(operand, "FILE")    ? "\vFILE may be - for standard input."
             : strstr(operand, "GUEST") ? "\vGUEST is a name or a UUID."
                                        : "");
    argp_help(&(struct argp){parser.entries, .args_doc = command->operand, .doc = doc}, stdout,
              ARGP_HELP_SHORT_USAGE | ARGP_HELP_DOC | ARGP_HELP_LONG, name.text);
}
