/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <locale.h>

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/output.h"
#include "lib/base/text.h"

/* Those from `host_commands` on work on this machine itself, and so take no --host. */
static const Command *const groups[] = {plan_commands,
                                        guest_commands,
                                        reserve_commands,
                                        adopt_commands,
                                        status_commands,
                                        capacity_commands,
                                        events_commands,
                                        cordon_commands,
                                        export_commands,
                                        policy_commands,
                                        launch_commands,
                                        host_commands,
                                        exits_commands,
                                        compare_commands,
                                        report_commands,
                                        measure_commands,
                                        verify_commands,
                                        session_commands,
                                        NULL};

#define COMMANDS_MAX 64

#define FOREACH_COMMAND(command)                                   \
    for (const Command *const *_group = groups; *_group; _group++) \
        for (const Command *command = *_group; (command)->name; (command)++)

#define FILE_HELP "FILE may be - for standard input."
#define GUEST_HELP "GUEST is a name or a UUID."

static OptionSet options_of(const Command *wanted) {
    OptionSet remote = OPTION_BIT(OPTION_HOST);

    FOREACH_COMMAND (command) {
        remote = command == host_commands ? 0 : remote;
        if (command == wanted)
            return wanted->options | OPTIONS_COMMON | remote;
    }
    return 0;
}

static void print_help(void) {
    printf("usage: nsevctl COMMAND [OPTION...]\n\nRuns encrypted guests through nsevd and libvirt.\n\n");
    FOREACH_COMMAND (command)
        printf("  %s %-*s %s\n", command->name, (int)(23 - strlen(command->name)),
               command->operand ? command->operand : "", command->summary);
    printf(
        "\n" FILE_HELP " " GUEST_HELP "\n"
        "'nsevctl COMMAND --help' lists a command's options; every command takes --json.\n\n"
        "Exit codes: 0 done, 1 fault, 2 bad usage or malformed input, 3 refused, 4 no capacity or quota,\n"
        "5 verification failed, 6 nsevd unreachable, 7 not found, 8 conflict or busy, 9 not authorised.\n");
}

static void print_command_help(const Command *command) {
    const char *operand = command->operand ? command->operand : "";

    printf("usage: nsevctl %s [OPTION...]%s%s\n\n%s.\n", command->name, *operand ? " " : "", operand,
           command->summary);
    if (strstr(operand, "FILE"))
        puts(FILE_HELP);
    if (strstr(operand, "GUEST"))
        puts(GUEST_HELP);
    putchar('\n');
    options_print_help(command->name, options_of(command));
}

/* Takes the command's words off the operands. */
static const Command *find_command(Arguments *arguments, Error *error) {
    const char *names[COMMANDS_MAX + 1] = {0}, *first = arguments->operands[0];
    size_t n_names = 0;

    if (!first) {
        error_add(error, "no command was given; see 'nsevctl --help'");
        return NULL;
    }
    FOREACH_COMMAND (command) {
        const char *rest = startswith(command->name, first);
        size_t n_words = rest && *rest == ' ' ? 2 : 1;

        if (n_names < COMMANDS_MAX)
            names[n_names++] = command->name;
        if (!rest || (n_words == 1 && *rest) ||
            (n_words == 2 && !streq_ptr(arguments->operands[1], rest + 1)))
            continue;
        arguments->operands += n_words;
        arguments->n_operands -= n_words;
        return command;
    }
    error_add(error, "unknown command \"%.80s\"; %s", first, word_hint(names, first).text);
    return NULL;
}

static int run_command(const Command *command, const Arguments *arguments, json_t **ret, Error *error) {
    size_t most = command->operand != NULL, least = most && command->operand[0] != '[';

    int r = arguments_check(arguments, command->name, options_of(command), error);
    if (r == 0 && !(most && strstr(command->operand, "...")) &&
        (arguments->n_operands < least || arguments->n_operands > most))
        r = refuse(error, REFUSAL_INVALID, "'%s' takes %s%s; see 'nsevctl %s --help'", command->name,
                   most ? "one " : "no arguments", most ? command->operand : "", command->name);
    if (r != 0)
        return r;
    client_use_host(arguments->options[OPTION_HOST]);
    r = command->run(arguments, ret, error);
    client_disconnect();
    return r;
}

/* A failure is always told on standard error, so that a script which reads the JSON still leaves a trace. */
static void report_failure(int r, const Error *error, const Command *command, json_t **result) {
    _cleanup_free_ char *text = error_text(error, r, "\n  - ");
    bool judges = command && (command->options & OPTIONS_REQUEST) == OPTIONS_REQUEST;

    fflush(stdout);
    fprintf(stderr, "%snsevctl:%s %s%s\n", style(stderr, STYLE_BAD), style(stderr, STYLE_PLAIN),
            error->reasons.count > 1 ? (r > 0 ? "refused:\n  - " : "failed:\n  - ") : "",
            text ? text : "out of memory");

    json_t *reasons =
        error->reasons.count > 0 ? json_from_string_list(&error->reasons) : json_pack("[s]", text);
    if (!*result)
        *result = json_pack("{s:o*}", "admitted", judges ? json_false() : NULL);

    _cleanup_json_ json_t *failure =
        json_pack("{s:s, s:o}", "error", result_to_error_name(r), "reasons", reasons);
    json_object_update_missing(*result, failure);
}

static int run(int argc, char *argv[]) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *result = NULL;
    const Command *command = NULL;
    Arguments arguments;

    int r = arguments_parse(argc, argv, &arguments, &error);
    if (streq_ptr(arguments.operands[0], "help")) {
        arguments.options[OPTION_HELP] = "";
        arguments.operands++;
        arguments.n_operands--;
    }
    if (r == 0)
        command = find_command(&arguments, &error);

    if (arguments.options[OPTION_VERSION]) {
        puts("nsevctl " PACKAGE_VERSION);
        return 0;
    }
    if (arguments.options[OPTION_HELP]) {
        if (command)
            print_command_help(command);
        else
            print_help();
        return 0;
    }

    r = command ? run_command(command, &arguments, &result, &error) : REFUSAL_INVALID;
    if (result && !arguments.options[OPTION_JSON] && command)
        command->print(result);
    if (r != 0)
        report_failure(r, &error, command, &result);
    if (arguments.options[OPTION_JSON])
        print_json(result);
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
