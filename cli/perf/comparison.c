/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/perf/comparison.h"

#include <inttypes.h>
#include <math.h>

#include "cli/common/table.h"

#define REASONS_SHOWN 4

const MeasureKind measure_kinds[_MEASURE_MAX] = {
    [MEASURE_START_EXITS] = {"start_exits", "Start, exits", 0},
    [MEASURE_START_SEC] = {"start_sec", "Start, seconds", 2},
    [MEASURE_IDLE_EXITS] = {"idle_exits_per_sec", "Idle, exits a second", 1},
    [MEASURE_LOAD_EXITS] = {"load_exits", "Load, exits", 0},
    [MEASURE_LOAD_SEC] = {"load_sec", "Load, seconds", 2},
};

int comparison_add_run(json_t *configuration, const double figures[static _MEASURE_MAX]) {
    int r = 0;

    for (Measure measure = 0; measure < _MEASURE_MAX; measure++) {
        if (!comparison_measure(configuration, measure))
            r |= json_object_set_new(json_object_get(configuration, "measures"), measure_kinds[measure].key,
                                     json_pack("{s:[]}", "values"));
        r |= json_array_append_new(json_object_get(comparison_measure(configuration, measure), "values"),
                                   json_real(figures[measure]));
    }
    return r < 0 ? -ENOMEM : 0;
}

static int summarize(json_t *figure) {
    double count = (double)member_count(figure, "values"), mean = 0, squares = 0, min = INFINITY, max = 0;

    FOREACH_ITEM (value, figure, "values") {
        mean += json_real_value(value) / count;
        min = fmin(min, json_real_value(value));
        max = fmax(max, json_real_value(value));
    }
    FOREACH_ITEM (value, figure, "values")
        squares += pow(json_real_value(value) - mean, 2);
    return json_object_update_new(figure, json_pack("{s:f, s:f, s:f, s:f}", "mean", mean, "min", min, "max",
                                                    max, "deviation", sqrt(squares / (count - 1))));
}

/* With so few runs, a change is significant only if the two ranges do not overlap. */
static int add_change(json_t *figure, json_t *baseline) {
    double base = member_real(baseline, "mean"), mean = member_real(figure, "mean");
    json_t *change = base > 0 ? json_real((mean / base - 1) * 100) : mean > 0 ? json_null() : json_real(0);
    bool apart = member_real(figure, "min") > member_real(baseline, "max") ||
                 member_real(figure, "max") < member_real(baseline, "min");

    return json_object_update_new(figure,
                                  json_pack("{s:o, s:b}", "change_percent", change, "beyond_spread", apart));
}

int comparison_summarize(json_t *configurations) {
    json_t *configuration;
    int r = 0;
    size_t i;

    json_array_foreach (configurations, i, configuration)
        for (Measure measure = 0; measure < _MEASURE_MAX; measure++) {
            json_t *figure = comparison_measure(configuration, measure);

            r |= summarize(figure);
            if (i > 0)
                r |= add_change(figure, comparison_measure(json_array_get(configurations, 0), measure));
        }
    return r < 0 ? -ENOMEM : 0;
}

static void add_figure(Table *table, json_t *figure, int decimals) {
    json_t *change = json_object_get(figure, "change_percent");

    table_add_plain(table, "%.*f", decimals, member_real(figure, "mean"));
    table_add_plain(table, "%.*f to %.*f", decimals, member_real(figure, "min"), decimals,
                    member_real(figure, "max"));
    if (json_is_real(change))
        table_add_plain(table, "%+.1f%%", json_real_value(change));
    else
        table_add_texts(table, change ? "from 0" : "");
    table_add(table, STYLE_WARNING, "%s",
              change && !member_is_true(figure, "beyond_spread") ? "within the spread" : "");
}

static void print_configuration(json_t *configuration) {
    _cleanup_table_ Table table = {.alignment = "ll"};
    json_t *item;
    size_t i;

    table_add(&table, STYLE_HEADING, "%s", member_text(configuration, "file"));
    table_add_texts(&table, "");
    json_array_foreach (json_object_get(configuration, "effect"), i, item) {
        table_add_plain(&table, "  %s", member_text(item, "name"));
        table_add_texts(&table, member_text(item, "reported"));
    }
    json_array_foreach (json_object_get(configuration, "load_reasons"), i, item)
        if (i < REASONS_SHOWN) {
            table_add_plain(&table, "  %s", i == 0 ? "last load's exits" : "");
            table_add_plain(&table, "%" PRIu64 " %s", member_number(item, "exits"),
                            member_text(item, "reason"));
        }
    table_print(&table);
    putchar('\n');
}

void print_comparison(json_t *result) {
    json_t *configurations = json_object_get(result, "configurations"), *configuration;
    _cleanup_table_ Table table = {.alignment = "llrrrl"};
    size_t i;

    json_array_foreach (configurations, i, configuration)
        print_configuration(configuration);

    table_add_headings(&table, "MEASURE", "CONFIGURATION", "MEAN", "SPREAD", "CHANGE", "");
    for (Measure measure = 0; measure < _MEASURE_MAX; measure++)
        json_array_foreach (configurations, i, configuration) {
            table_add_texts(&table, i == 0 ? measure_kinds[measure].label : "",
                            member_text(configuration, "file"));
            add_figure(&table, comparison_measure(configuration, measure), measure_kinds[measure].decimals);
        }
    table_print(&table);
    printf("\nEach ran %" PRIu64 " times, in turn.%s\n", member_number(result, "runs"),
           member_is_true(result, "emulated")
               ? " This is an emulated machine, so its timings say nothing about hardware."
               : "");
    print_warnings(result);
}
