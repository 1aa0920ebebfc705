/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <locale.h>

#include "cli/command-line.h"
#include "cli/common/client.h"

static const CommandTable tables[] = {
    {image_commands, "Deploy attested guests, from the tenant's own machine"},
    {deploy_commands, NULL},
    {unlock_commands, NULL},
    {plan_commands, "Run guests"},
    {lifecycle_commands, NULL},
    {console_commands, NULL},
    {adopt_commands, NULL},
    {status_commands, "Inspect guests"},
    {capacity_commands, "Manage the host"},
    {maintenance_commands, NULL},
    {policy_commands, NULL},
    {export_commands, NULL},
    {probe_commands, "Diagnose the host"},
    {doctor_commands, NULL},
    {diagnostics_commands, NULL},
    {exits_commands, "Measure performance"},
    {compare_commands, NULL},
    {launch_commands, "Attestation (proof of what was launched), on the host"},
    {measure_commands, "Attestation, on the tenant's own machine"},
    {verify_commands, NULL},
    {session_commands, NULL},
    {0},
};

static void print_help(void) {
    puts("Usage: nsevctl COMMAND [OPTION...]\n"
         "Run libvirt guests whose memory is encrypted with AMD SEV, through nsevd.\n\n"
         "The host may itself be a VM. It is then called L1, and the machine under it L0.\n"
         "A guest has its own encryption key (\"virtualization\") or shares L1's\n"
         "(\"passthrough\", which is not PCI passthrough). Its owner is its tenant.");
    for (const CommandTable *table = tables; table->commands; table++) {
        if (table->heading)
            printf("\n%s:\n", table->heading);
        for (const Command *command = table->commands; command->name; command++)
            printf("  %s %-*s %.*s\n", command->name, (int)(21 - strlen(command->name)),
                   command->operand ? command->operand : "", (int)strcspn(command->help, "\n"),
                   command->help);
    }
    puts("\nFILE may be - for standard input. GUEST is a name or a UUID.\n"
         "'nsevctl COMMAND --help' lists a command's options. Every command takes --json.\n\n"
         "Exit codes: 0 done, 1 fault, 2 bad usage or malformed input, 3 refused,\n"
         "4 no capacity or quota, 5 verification failed, 6 nsevd unreachable,\n"
         "7 not found, 8 conflict or busy, 9 not authorized.");
}

static bool takes_request(const Command *command) {
    for (Option *const *option = command ? command->options : NULL; option && *option; option++)
        if (*option == &request_options)
            return true;
    return false;
}

/* A failure also goes to standard error with --json, so that it shows in the log of a script. */
static void report_failure(int r, const Error *error, const Command *command, json_t **result) {
    _cleanup_free_ char *text = error_text(error, r, "\n  - ");

    fflush(stdout);
    fprintf(stderr, "%snsevctl:%s %s%s\n", style(stderr, STYLE_BAD), style(stderr, STYLE_PLAIN),
            error->reasons.count > 1 ? (r > 0 ? "refused:\n  - " : "failed:\n  - ") : "",
            text ? text : "out of memory");

    json_t *reasons =
        error->reasons.count > 0 ? json_from_string_list(&error->reasons) : json_pack("[s]", text);
    if (!*result)
        *result = json_pack("{s:o*}", "admitted", takes_request(command) ? json_false() : NULL);

    _cleanup_json_ json_t *failure =
        json_pack("{s:s, s:o}", "error", result_to_error_name(r), "reasons", reasons);
    json_object_update_missing(*result, failure);
}

static int run(int argc, char *argv[]) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *result = NULL;
    _cleanup_(command_line_done) CommandLine line = {0};

    int r = command_line_parse(tables, argc, argv, &line, &error);
    if (line.version) {
        puts("nsevctl " PACKAGE_VERSION);
        return 0;
    }
    if (line.help) {
        if (line.command)
            command_print_help(line.command);
        else
            print_help();
        return 0;
    }

    if (r == 0) {
        r = line.command->run(line.operands, &result, &error);
        client_disconnect();
        if (result && !json_option.value)
            line.command->print(result);
    }
    if (r != 0)
        report_failure(r, &error, line.command, &result);
    if (json_option.value)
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
