/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/units.h"

#include <ctype.h>
#include <strings.h>

uint64_t size_unit_bytes(const char *unit) {
    static const char prefixes[] = "kmgtpe";
    uint64_t bytes = 1;

    if (isempty(unit))
        return 1024;
    if (strcasecmp(unit, "b") == 0 || strcasecmp(unit, "byte") == 0 || strcasecmp(unit, "bytes") == 0)
        return 1;

    const char *prefix = strchr(prefixes, tolower((unsigned char)unit[0]));
    uint64_t base = !unit[1] || strcasecmp(unit + 1, "ib") == 0 ? 1024
                    : strcasecmp(unit + 1, "b") == 0            ? 1000
                                                                : 0;
    for (const char *p = prefixes; prefix && p <= prefix; p++)
        bytes *= base;
    return prefix ? bytes : 0;
}

bool size_parse_mib(const char *text, uint64_t *ret) {
    char *end;
    long double number = strtold(text, &end);
    const char *unit = end + strspn(end, " ");

    /* strtold() also takes signs, exponents and hexadecimal. */
    if (!isdigit((unsigned char)*text) || end != text + strspn(text, "0123456789.") || !*unit ||
        size_unit_bytes(unit) == 0)
        return false;

    long double mib = number * (long double)size_unit_bytes(unit) / MIB;
    *ret = mib >= (long double)UINT64_MAX ? UINT64_MAX : (uint64_t)mib + (mib > (long double)(uint64_t)mib);
    return true;
}
