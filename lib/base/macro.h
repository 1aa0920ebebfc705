/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _printf_(format_index, first) __attribute__((format(printf, format_index, first)))
#define _sentinel_ __attribute__((sentinel))
#define _unused_ __attribute__((unused))

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))
#define DIV_ROUND_UP(n, d) ((n) / (d) + ((n) % (d) != 0))

#define MIB (UINT64_C(1024) * 1024)

/* Moves a pointer out of a variable, so that the variable's cleanup function does not free it. */
#define TAKE_PTR(pointer)                       \
    __extension__({                             \
        __typeof__(pointer) _taken = (pointer); \
        (pointer) = NULL;                       \
        _taken;                                 \
    })

/* A function of a library that dlopen() gave, with the type that its header declares. */
#define FUNCTION_IN(library, function) ((__typeof__(function) *)dlsym((library), #function))

/* Defines `function`p, for use with _cleanup_(). */
#define DEFINE_CLEANUP(type, function)        \
    static inline void function##p(type *p) { \
        if (*p)                               \
            function(*p);                     \
    }

static inline void freep(void *p) {
    free(*(void **)p);
}

static inline void closep(const int *fd) {
    if (*fd >= 0)
        close(*fd);
}

#define _cleanup_free_ _cleanup_(freep)
#define _cleanup_close_ _cleanup_(closep)

static inline bool streq(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static inline bool streq_ptr(const char *a, const char *b) {
    return a && b ? streq(a, b) : a == b;
}

static inline bool isempty(const char *s) {
    return !s || !*s;
}

/* Returns what follows the prefix, or NULL. */
static inline const char *startswith(const char *s, const char *prefix) {
    size_t length = strlen(prefix);

    return strncmp(s, prefix, length) == 0 ? s + length : NULL;
}
