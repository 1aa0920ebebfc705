/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/error.h"

#define TIMEOUT_MAX_SEC 86400

/*
 * A command-line option, or a group of them. Each is a variable in the file that uses it, and holds its own
 * value once the command line has been parsed. A command lists the options and groups that it takes.
 *
 * Bash completion offers the choices that end a help text, as in "Speed: fast (default), slow or off".
 */
typedef struct Option {
    const char *name;              /* NULL for a group */
    const char *placeholder;       /* NULL for an option that takes no value */
    const char *help;              /* for a group: its heading in --help, or NULL */
    bool repeatable;               /* every value counts, and not only the last */
    struct Option *const *members; /* of a group */

    const char *value; /* the last one given; "" for an option that takes none; NULL if it was not given */
    StringList values;
} Option;

/* Defines an option from its name, placeholder and help text. */
#define OPTION(variable, ...) Option variable = {.name = __VA_ARGS__}
#define OPTION_GROUP(variable, heading, ...) \
    Option variable = {.help = (heading), .members = OPTION_LIST(__VA_ARGS__)}
#define OPTION_LIST(...) ((Option *const[]){__VA_ARGS__, NULL})

static inline const char *option_or(const Option *option, const char *fallback) {
    return option->value ? option->value : fallback;
}

/* The first option of a list or its groups that was given, or NULL. */
const Option *options_first_given(Option *const *options);
/* Refuses each option of the list that was not given. */
int options_require(Option *const *options, Error *error);
/* Refuses two different values for an option that is not repeatable. Without this, the last one wins. */
int options_refuse_repeats(Option *const *options, Error *error);

/* These leave `value` alone if the option was not given. The limits of the last are in bytes. */
int option_get_number(const Option *option, uint64_t min, uint64_t max, uint64_t *value, Error *error);
int option_get_mib(const Option *option, uint64_t min, uint64_t max, uint64_t *value, Error *error);
int option_get_hex(const Option *option, size_t min, size_t max, uint8_t *value, Error *error);

/* Splits all the option's values at commas. */
int option_get_list(const Option *option, StringList *ret);
/* Looks up `word`, which is the option's value or a part of it. */
int option_find_word(const Option *option, const char *const *vocabulary, const char *word, int *ret_index,
                     Error *error);
