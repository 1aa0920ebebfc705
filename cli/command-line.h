/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/command.h"

/* Parses nsevctl's command line with argp, and prints the help of a command. */

typedef struct CommandTable {
    const Command *commands; /* NULL ends a list of tables */
    const char *heading;     /* in --help; NULL to continue under the one before */
} CommandTable;

typedef struct CommandLine {
    const Command *command; /* NULL if none was recognised */
    char **words;           /* all that is not an option, and then NULL */
    char **operands;        /* the words after the command's name */
    bool help, version;
} CommandLine;

static inline void command_line_done(CommandLine *line) {
    free(line->words);
}

/* Also sets the values of the command's options. Whatever could be read is filled in, even on failure. */
int command_line_parse(const CommandTable *tables, int argc, char *argv[], CommandLine *ret, Error *error);
void command_print_help(const Command *command);
