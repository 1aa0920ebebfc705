/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"
#include "cli/common/usage.h"

#define BAR_WIDTH 20
#define MAP_WIDTH 48

static int command_capacity(_unused_ char **operands, json_t **ret, Error *error) {
    int r = client_call(CALL_QUERY, "Capacity", ret, error, "");

    /* D-Bus has no null, so nsevd leaves an unknown total out. */
    FOREACH_ITEM (pool, *ret, "pools")
        if (!json_object_get(pool, "total") && json_object_set_new(pool, "total", json_null()) < 0)
            return -ENOMEM;
    return r;
}

static void add_usage_bar(Table *table, uint64_t used, uint64_t total) {
    const char *full = terminal_is_utf8() ? "█" : "#", *empty = terminal_is_utf8() ? "░" : ".";
    uint64_t capped = MIN_OF(used, total), filled = capped * BAR_WIDTH / total;
    char bar[BAR_WIDTH * 3 + 1], *end = bar;

    /* Only an empty pool looks empty, and only a full one full. */
    filled += filled == 0 && used > 0;
    for (uint64_t i = 0; i < BAR_WIDTH; i++)
        end = stpcpy(end, i < filled ? full : empty);
    table_add(table,
              used >= total           ? STYLE_BAD
              : used * 5 >= total * 4 ? STYLE_WARNING
                                      : STYLE_GOOD,
              "%s", bar);
    table_add_plain(table, "%" PRIu64 "%%", used * 100 / total);
}

static void add_pool(Table *table, json_t *pool) {
    uint64_t used = member_number(pool, "used"), total = member_number(pool, "total");
    uint64_t unmanaged = member_number(pool, "unmanaged");

    table_add_texts(table, member_text(pool, "name"));
    table_add_plain(table, "%" PRIu64, used);
    if (json_is_null(json_object_get(pool, "total")))
        table_add(table, STYLE_WARNING, "unknown");
    else
        table_add_plain(table, "%" PRIu64, total);
    table_add_texts(table, member_text(pool, "unit"));

    if (total > 0)
        add_usage_bar(table, used, total);
    else
        table_add_texts(table, "-", "");

    const char *flag = member_is_true(pool, "overdrawn") ? "OVERDRAWN" : "";
    if (unmanaged > 0)
        table_add(table, *flag ? STYLE_BAD : STYLE_PLAIN,
                  "%s%s%" PRIu64 " used by guests that nsev does not manage", flag, *flag ? "; " : "",
                  unmanaged);
    else
        table_add(table, STYLE_BAD, "%s", flag);
}

static uint64_t base_mib(json_t *range) {
    return strtoull(member_text(range, "base"), NULL, 16) / MIB;
}

/* Each guest has a letter, in the order of its first range. The 53rd guest and later share one mark. */
static char guest_letter(StringList *guests, const char *name) {
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    size_t i = 0;

    while (i < guests->count && !streq(guests->items[i], name))
        i++;
    if (i == guests->count && i < strlen(letters))
        string_list_add(guests, name);
    return (char)(i < guests->count ? letters[i] : '#');
}

static void add_window(Table *table, json_t *window, json_t *capacity, StringList *guests) {
    uint64_t base = base_mib(window), size = MAX_OF(member_number(window, "size_mib"), 1);
    char map[MAP_WIDTH + 1] = {0};

    memset(map, '.', MAP_WIDTH);
    FOREACH_ITEM (range, capacity, "ranges") {
        uint64_t start = MAX_OF(base_mib(range), base);
        uint64_t end = MIN_OF(base_mib(range) + member_number(range, "size_mib"), base + size);

        if (start >= end)
            continue;

        uint64_t first = (start - base) * MAP_WIDTH / size,
                 last = MAX_OF((end - base) * MAP_WIDTH / size, first + 1);
        memset(map + first, guest_letter(guests, member_text(range, "guest")), last - first);
    }
    table_add_texts(table, member_text(window, "base"), format_kib(size * 1024).text);
    table_add_plain(table, "[%s]", map);
}

static void print_windows(json_t *capacity) {
    _cleanup_table_ Table table = {.alignment = "rrl"}, legend = {.alignment = "ll"};
    _cleanup_(string_list_done) StringList guests = {0};

    table_add_headings(&table, "WINDOW", "SIZE", "PASSTHROUGH ADDRESSES (. is free)");
    FOREACH_ITEM (window, capacity, "windows")
        add_window(&table, window, capacity, &guests);
    for (size_t n = 0; n < guests.count; n++) {
        table_add_plain(&legend, "  %c", guest_letter(&guests, guests.items[n]));
        table_add_texts(&legend, guests.items[n]);
    }
    putchar('\n');
    table_print(&table);
    table_print(&legend);
}

static void print_capacity(json_t *result) {
    _cleanup_table_ Table table = {.alignment = "lrrllrl"};

    if (member_is_true(result, "rehearsal"))
        printf("%sRehearsal: these are a described host's pools, and nothing is encrypted.%s\n\n",
               style(stdout, STYLE_WARNING), style(stdout, STYLE_PLAIN));
    else if (member_is_true(result, "emulated"))
        puts("This is an emulated machine.\n");

    table_add_headings(&table, "POOL", "USED", "TOTAL", "UNIT", "USAGE", "", "");
    FOREACH_ITEM (pool, result, "pools")
        add_pool(&table, pool);
    if (member_count(result, "pools") > 0)
        table_print(&table);
    else
        puts("This host offers no SEV, so it has no pools and admits nothing.");

    FOREACH_ITEM (pool, result, "pools")
        if (json_object_get(pool, "swaps") && json_object_get(pool, "waits"))
            printf("\n%s: %" PRIu64 " swaps, %" PRIu64 " waits\n", member_text(pool, "name"),
                   member_number(pool, "swaps"), member_number(pool, "waits"));
    print_lines(stdout, STYLE_WARNING, "not offered: ", result, "unavailable");
    if (member_is_true(result, "cordoned"))
        printf("\n%sThe host is cordoned.%s %s\n", style(stdout, STYLE_WARNING), style(stdout, STYLE_PLAIN),
               member_text(result, "cordon_reason"));

    print_tenants(json_object_get(result, "tenants"));
    if (member_is_true(result, "more_tenants"))
        puts("There are more tenants; see each with 'nsevctl list --tenant'.");
    print_guarantees(result);
    if (member_count(result, "windows") > 0)
        print_windows(result);
    print_remarks(result);
}

const Command capacity_commands[] = {
    {"capacity", NULL, "Show the use of keys, memory, address ranges and quotas", OPTION_LIST(&host_option),
     command_capacity, print_capacity},
    {0},
};
