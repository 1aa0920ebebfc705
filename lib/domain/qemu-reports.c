/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/qemu-reports.h"

#include "lib/base/text.h"

LaunchSecurity qemu_reported_security(json_t *answer) {
    bool snp = streq_ptr(json_string_value(json_object_get(answer, "sev-type")), "sev-snp");
    json_t *policy = json_object_get(answer, snp ? "snp-policy" : "policy");
    uint64_t bits = (uint64_t)json_integer_value(policy);

    if (!json_is_true(json_object_get(answer, "enabled")) || !json_is_integer(policy))
        return (LaunchSecurity){0};
    return (LaunchSecurity){.variant = sev_policy_variant(snp, bits), .policy = bits};
}

static bool line_has(const char *line, const char *words) {
    return memmem(line, strcspn(line, "\n"), words, strlen(words)) != NULL;
}

/* "  0000000100000000-0000000107ffffff (prio 0, ram): pc.ram KVM" */
RangeSet qemu_reported_ranges(const char *answer) {
    const char *view = strstr(answer, "AS \"memory\"");
    RangeSet ranges = {0};

    for (const char *line = view; line && !startswith(line, "FlatView"); line = text_next_line(line)) {
        char *end;
        uint64_t first = strtoull(line, &end, 16), last = *end == '-' ? strtoull(end + 1, NULL, 16) : 0;

        if (last > first && ranges.count < RANGES_MAX && line_has(line, "ram): pc.ram") &&
            line_has(line, " KVM"))
            ranges.items[ranges.count++] = (Range){first / MIB, DIV_ROUND_UP(last - first, MIB)};
    }
    return ranges;
}

/* "   pc.ram    2 MiB  0x0000000000000000 ..." */
uint64_t qemu_reported_page_kib(const char *answer) {
    static const char prefixes[] = "KMG";
    uint64_t largest = 0;

    for (const char *line = answer; line; line = text_next_line(line)) {
        const char *name = line + strspn(line, " ");
        char *unit;
        uint64_t size = strtoull(name + strcspn(name, " \n"), &unit, 10);
        const char *prefix = unit[0] == ' ' && unit[1] ? strchr(prefixes, unit[1]) : NULL;

        if (prefix && startswith(unit + 2, "iB"))
            largest = MAX_OF(largest, size << 10 * (prefix - prefixes));
    }
    return largest;
}

MappedMemory qemu_reported_mapping(json_t *answer) {
    json_t *provider, *statistic;
    MappedMemory mapped = {0};
    size_t i, j;

    json_array_foreach (answer, i, provider)
        json_array_foreach (json_object_get(provider, "stats"), j, statistic) {
            const char *name = json_string_value(json_object_get(statistic, "name"));
            uint64_t count = (uint64_t)json_integer_value(json_object_get(statistic, "value"));

            mapped.small_kib += streq_ptr(name, "pages_4k") ? count * 4 : 0;
            mapped.huge_kib += streq_ptr(name, "pages_2m")   ? count << 11
                               : streq_ptr(name, "pages_1g") ? count << 20
                                                             : 0;
        }
    return mapped;
}
