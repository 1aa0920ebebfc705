/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <locale.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "lib/base/text.h"

typedef struct Command {
    const char *name; /* one word or two */
    const char *operand;
    const char *summary;
    OptionSet options;
    CommandRun run;
    CommandPrint print;
} Command;

#define OPTIONS_ALONE                                                                          \
    (OPTION_BIT(OPTION_HOST_FACTS) | OPTION_BIT(OPTION_POLICY) | OPTION_BIT(OPTION_SETTINGS) | \
     OPTION_BIT(OPTION_REHEARSE))

static const Command commands[] = {
    {"plan", "FILE", "Say what a domain would get now, and why, changing nothing",
     OPTIONS_REQUEST | OPTIONS_ALONE, command_plan, print_plan},
    {"render", "FILE", "Print the XML that libvirt would run for a domain", OPTIONS_REQUEST | OPTIONS_ALONE,
     command_render, print_rendering},
    {"define", "FILE", "Render a domain and define it in libvirt", OPTIONS_REQUEST, command_define,
     print_outcome},
    {"create", "FILE", "Define a domain and start it; a new one that cannot start is not kept",
     OPTIONS_REQUEST, command_create, print_outcome},
    {"start", "GUEST", "Render a guest again and start it", 0, command_start, print_outcome},
    {"stop", "GUEST", "Shut a guest down and free what it holds",
     OPTION_BIT(OPTION_FORCE) | OPTION_BIT(OPTION_TIMEOUT), command_stop, print_outcome},
    {"delete", "GUEST", "Remove a guest's definition; its disks stay", OPTION_BIT(OPTION_FORCE),
     command_delete, print_outcome},
    {"list", NULL, "List the guests", 0, command_list, print_list},
    {"show", "GUEST", "Say what a guest is protected from, and how that is known", 0, command_show,
     print_guest},
    {"capacity", NULL, "Show each pool's use, and a map of the address windows", 0, command_capacity,
     print_capacity},
    {"policy check", "FILE", "Check a policy file and show its rules", 0, command_policy_check, print_policy},
};

static const char operand_help[] = "FILE may be - for standard input. GUEST is a name or a UUID.\n";

static void print_help(void) {
    printf("usage: nsevctl COMMAND [OPTION...]\n\nRuns encrypted guests through nsevd and libvirt.\n\n");
    for (const Command *command = commands; command < commands + ELEMENTSOF(commands); command++)
        printf("  %s %-*s %s\n", command->name, (int)(19 - strlen(command->name)),
               command->operand ? command->operand : "", command->summary);
    printf("\n%s'nsevctl COMMAND --help' lists a command's options; every command takes --json.\n\n"
           "Exit codes: 0 done, 1 fault, 2 bad usage or malformed input, 3 refused, 4 no capacity or quota,\n"
           "6 nsevd unreachable, 7 not found, 8 conflict or busy, 9 not authorised.\n",
           operand_help);
}

static void print_command_help(const Command *command) {
    printf("usage: nsevctl %s [OPTION...] %s\n\n%s.\n%s\n", command->name,
           command->operand ? command->operand : "", command->summary, command->operand ? operand_help : "");
    options_print_help(command->options | OPTIONS_COMMON);
}

/* Takes the command's words off the operands. */
static int find_command(Arguments *arguments, const Command **ret, Error *error) {
    const char *names[ELEMENTSOF(commands) + 1] = {0}, *first = arguments->operands[0];

    for (size_t i = 0; i < ELEMENTSOF(commands); i++) {
        const char *rest = startswith(commands[i].name, first);
        size_t n_words = rest && *rest == ' ' ? 2 : 1;

        names[i] = commands[i].name;
        if (!rest || (n_words == 1 && *rest) ||
            (n_words == 2 && !streq_ptr(arguments->operands[1], rest + 1)))
            continue;
        arguments->operands += n_words;
        arguments->n_operands -= n_words;
        *ret = &commands[i];
        return 0;
    }
    return refuse(error, REFUSAL_INVALID, "unknown command \"%.80s\"; %s", first,
                  word_hint(names, first).text);
}

static int run_command(const Command *command, const Arguments *arguments, json_t **ret, Error *error) {
    int r = arguments_check(arguments, command->name, command->options | OPTIONS_COMMON, error);

    if (r == 0 && arguments->n_operands != (command->operand != NULL))
        r = refuse(error, REFUSAL_INVALID, "'%s' takes %s%s; see 'nsevctl %s --help'", command->name,
                   command->operand ? "one " : "no arguments", command->operand ? command->operand : "",
                   command->name);
    return r != 0 ? r : command->run(arguments, ret, error);
}

/* A failure is always told on standard error, so that a script which reads the JSON still leaves a trace. */
static void report_failure(int r, const Error *error, const Command *command, json_t **result) {
    _cleanup_free_ char *text = error_text(error, r, "\n  - ");
    bool judges = command && (command->options & OPTIONS_REQUEST);

    fprintf(stderr, "%snsevctl:%s %s%s\n", style(stderr, STYLE_BAD), style(stderr, STYLE_PLAIN),
            error->reasons.count > 1 ? (r > 0 ? "refused:\n  - " : "failed:\n  - ") : "",
            text ? text : "out of memory");
    if (!*result)
        *result = json_pack("{s:o*, s:s, s:o}", "admitted", judges ? json_false() : NULL, "error",
                            result_to_error_name(r), "reasons",
                            error->reasons.count > 0 ? json_from_string_list(&error->reasons)
                                                     : json_pack("[s]", text));
}

static int run(int argc, char *argv[]) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *result = NULL;
    const Command *command = NULL;
    Arguments arguments;

    int r = arguments_parse(argc, argv, &arguments, &error);
    if (r == 0 && arguments.options[OPTION_VERSION]) {
        puts("nsevctl " PACKAGE_VERSION);
        return 0;
    }
    if (r == 0 && (arguments.n_operands > 0 ? streq(arguments.operands[0], "help")
                                            : !!arguments.options[OPTION_HELP])) {
        print_help();
        return 0;
    }

    if (r == 0 && arguments.n_operands == 0)
        r = refuse(&error, REFUSAL_INVALID, "no command was given; see 'nsevctl --help'");
    if (r == 0)
        r = find_command(&arguments, &command, &error);
    if (arguments.options[OPTION_HELP] && arguments.n_operands + (command != NULL) > 0) {
        command ? print_command_help(command) : print_help();
        return 0;
    }
    if (r == 0)
        r = run_command(command, &arguments, &result, &error);

    if (r != 0)
        report_failure(r, &error, command, &result);
    if (arguments.options[OPTION_JSON])
        print_json(result);
    else if (r == 0)
        command->print(result);
    return r;
}

int main(int argc, char *argv[]) {
    setlocale(LC_CTYPE, "");

    int r = run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("nsevctl: cannot write the output");
        return EXIT_FAILURE;
    }
    return result_to_exit_code(r);
}
