/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <errno.h>

#include "lib/base/string-list.h"

/*
 * The one error convention. A function that can fail returns an int:
 *
 *   0         success
 *   positive  a Refusal: an expected answer, which the caller's user can act on
 *   negative  a fault, as an errno
 *
 * It explains itself in the Error that it is given, and does not log.
 */
typedef enum Refusal {
    REFUSAL_INVALID = 1,
    REFUSAL_CONTRADICTORY,
    REFUSAL_POLICY,
    REFUSAL_UNFIT,
    REFUSAL_UNSUPPORTED,
    REFUSAL_CAPACITY,
    REFUSAL_QUOTA,
    REFUSAL_UNREACHABLE,
    REFUSAL_NOT_FOUND,
    REFUSAL_CONFLICT,
    REFUSAL_BUSY,
    REFUSAL_NOT_AUTHORIZED,
    REFUSAL_CORDONED,
    REFUSAL_UNVERIFIED,
    _REFUSAL_MAX,
} Refusal;

/* Input can hold any number of mistakes; an answer lists this many. */
#define ERROR_REASONS_MAX 100

typedef struct Error {
    StringList reasons;
    bool discard;
} Error;

/* For a caller that needs only the result. */
#define NO_REASONS (&(Error){.discard = true})

void error_done(Error *error);
void error_add(Error *error, const char *format, ...) _printf_(2, 3);
void error_extend(Error *error, const StringList *reasons);
void error_add_errno(Error *error, int r, const char *format, ...) _printf_(3, 4);

/* Each adds a reason and evaluates to the result to return. */
#define refuse(error, refusal, ...) (error_add((error), __VA_ARGS__), (int)(refusal))
#define fault(error, r, ...)                       \
    __extension__({                                \
        int _r = (r);                              \
        error_add_errno((error), _r, __VA_ARGS__); \
        _r < 0 ? _r : -EIO;                        \
    })

/* For checks that go on after a failure, in order to report everything at once. */
static inline void keep_first(int *result, int r) {
    if (*result == 0)
        *result = r;
}

/* The reasons joined into one text, or the errno's own if there are none. */
char *error_text(const Error *error, int r, const char *separator);

const char *result_to_error_name(int r);
int result_from_error_name(const char *name);
int result_to_exit_code(int r);
