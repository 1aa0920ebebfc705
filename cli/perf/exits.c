/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/command.h"
#include "cli/common/interrupt.h"
#include "cli/common/table.h"
#include "cli/perf/exit-meter.h"
#include "lib/base/clock.h"
#include "lib/host/readings.h"

#define CLEAR_SCREEN "\033[H\033[2J"
static OPTION(interval_option, "interval", "SECONDS", "How long to count exits for each update (default: 1)");
static OPTION(once_option, "once", NULL,
              "Print one update and exit; this is the default unless the output is a terminal");

/* Per guest, when more than one is shown. */
#define REASONS_SHOWN 5

static void add_reasons(Table *table, json_t *guest, size_t most) {
    json_t *reason;
    size_t i;

    json_array_foreach (json_object_get(guest, "reasons"), i, reason) {
        uint64_t exits = member_number(reason, "exits"), nested = member_number(reason, "nested");

        if (i == most)
            break;
        table_add_plain(table, "  %s", member_text(reason, "reason"));
        table_add_plain(table, "%.0f", member_real(reason, "exits_per_sec"));
        table_add_plain(table, "%" PRIu64 "%%", exits * 100 / MAX_OF(member_number(guest, "exits"), exits));
        if (nested > 0)
            table_add_plain(table, "%" PRIu64 "%%", nested * 100 / exits);
        else
            table_add_texts(table, "");
    }
}

static void print_exits(json_t *result) {
    _cleanup_table_ Table table = {.alignment = "lrrr"};

    if (member_is_true(result, "emulated"))
        puts("This is an emulated machine, so its timings say nothing about hardware.\n");
    table_add_headings(&table, "GUEST AND REASON", "EXITS/S", "SHARE", "FROM ITS GUESTS");
    FOREACH_ITEM (guest, result, "guests") {
        table_add(&table, STYLE_HEADING, "%s", member_text(guest, "name"));
        table_add(&table, STYLE_HEADING, "%.0f", member_real(guest, "exits_per_sec"));
        table_add_headings(&table, "", "");
        add_reasons(&table, guest, member_count(result, "guests") > 1 ? REASONS_SHOWN : SIZE_MAX);
    }
    if (member_count(result, "guests") > 0)
        table_print(&table);
    else
        puts("KVM runs no guest here. One under software emulation has no exits to count.");
    print_warnings(result);
}

static int check_present(json_t *sample, const char *wanted, Error *error) {
    if (wanted && !exit_sample_find(sample, wanted))
        return refuse(
            error, REFUSAL_NOT_FOUND,
            "KVM has no counters for \"%.255s\": it is not running, or runs under software emulation; see "
            "'nsevctl exits'",
            wanted);
    return 0;
}

/* A guest that started in between is shown from the next interval on. */
static json_t *describe_interval(const ExitMeter *meter, json_t *before, json_t *after, const char *wanted) {
    _cleanup_json_ json_t *guests = json_array();

    FOREACH_ELEMENT (guest, after)
        FOREACH_ELEMENT (earlier, before)
            if (member_number(earlier, "pid") == member_number(guest, "pid") &&
                (!wanted || exit_sample_find(after, wanted) == guest))
                json_build_item(&guests, exits_between(earlier, guest));
    return json_pack("{s:s, s:b, s:O, s:o}", "source", exit_meter_source(meter), "emulated",
                     cpu_is_emulated(NULL), "guests", guests, "warnings",
                     json_from_string_list(&meter->warnings));
}

/* Moves `sample` on to the interval's end. */
static int measure_interval(ExitMeter *meter, const char *wanted, uint64_t seconds, json_t **sample,
                            json_t **ret, Error *error) {
    _cleanup_json_ json_t *before = TAKE_PTR(*sample);

    int r = check_present(before, wanted, error);
    if (r == 0)
        r = interruptible_sleep(seconds * USEC_PER_SEC);
    if (r == 0)
        r = exit_meter_sample(meter, sample, error);
    if (r == 0)
        r = check_present(*sample, wanted, error);
    return r == 0 && !(*ret = describe_interval(meter, before, *sample, wanted)) ? -ENOMEM : r;
}

static int command_exits(char **operands, json_t **ret, Error *error) {
    bool live = isatty(STDOUT_FILENO) && !json_option.value && !once_option.value;
    _cleanup_(exit_meter_done) ExitMeter meter = {0};
    _cleanup_json_ json_t *sample = NULL;
    uint64_t seconds = 1;

    interrupt_catch();

    int r = option_get_number(&interval_option, 1, TIMEOUT_MAX_SEC, &seconds, error);
    if (r == 0)
        r = exit_meter_start(&meter, error);
    if (r == 0)
        r = exit_meter_sample(&meter, &sample, error);
    if (r == 0 && !live)
        return measure_interval(&meter, operands[0], seconds, &sample, ret, error);

    while (r == 0) {
        _cleanup_json_ json_t *result = NULL;

        if ((r = measure_interval(&meter, operands[0], seconds, &sample, &result, error)) != 0)
            break;
        fputs(CLEAR_SCREEN, stdout);
        print_exits(result);
        fflush(stdout);
    }
    return live && r == -EINTR ? 0 : r;
}

const Command exits_commands[] = {
    {"exits", "[GUEST]", "Show VM exits per second, by reason", OPTION_LIST(&interval_option, &once_option),
     command_exits, print_exits},
    {0},
};
