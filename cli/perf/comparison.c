/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/perf/comparison.h"

#include <math.h>

#include "cli/common/table.h"
#include "lib/base/xml.h"

#define REASONS_SHOWN 4

const MeasureKind measure_kinds[_MEASURE_MAX] = {
    [MEASURE_START_EXITS] = {"start_exits", "Start, exits", 0},
    [MEASURE_START_SEC] = {"start_sec", "Start, seconds", 2},
    [MEASURE_IDLE_EXITS] = {"idle_exits_per_sec", "Idle, exits a second", 1},
    [MEASURE_LOAD_EXITS] = {"load_exits", "Load, exits", 0},
    [MEASURE_LOAD_SEC] = {"load_sec", "Load, seconds", 2},
    [MEASURE_LOAD_XPTI_SWITCHES] = {"load_xpti_switches", "Load, XPTI switches", 0},
};

int comparison_add_run(json_t *configuration, const double figures[static _MEASURE_MAX]) {
    int r = 0;

    for (Measure measure = 0; measure < _MEASURE_MAX; measure++) {
        if (isnan(figures[measure]))
            continue;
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
    json_t *baseline = json_array_get(configurations, 0);
    int r = 0;

    FOREACH_ELEMENT (configuration, configurations)
        FOREACH_MEASURE (measure, baseline) {
            json_t *figure = comparison_measure(configuration, measure);

            r |= summarize(figure);
            if (configuration != baseline)
                r |= add_change(figure, comparison_measure(baseline, measure));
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
    json_t *configurations = json_object_get(result, "configurations");
    _cleanup_table_ Table table = {.alignment = "llrrrl"};

    FOREACH_ELEMENT (configuration, configurations)
        print_configuration(configuration);

    table_add_headings(&table, "MEASURE", "CONFIGURATION", "MEAN", "SPREAD", "CHANGE", "");
    FOREACH_MEASURE (measure, json_array_get(configurations, 0))
        FOREACH_ELEMENT (configuration, configurations) {
            table_add_texts(&table,
                            configuration == json_array_get(configurations, 0) ? measure_kinds[measure].label
                                                                               : "",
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

/* Draws a panel for each measure, with a bar for each mean and a line from minimum to maximum. */

#define WIDTH 820
#define MARGIN 16
#define BARS_LEFT 220
#define BARS_WIDTH 360
#define ROW 24
#define BAR 16
#define LABEL_BYTES_MAX 28

static const char frame[] =
    "<svg xmlns='http://www.w3.org/2000/svg' font-family='sans-serif' font-size='13' role='img'>"
    "<title>nsevctl compare</title><rect width='100%' height='100%' fill='white'/></svg>";

static void set_number(xmlNode *node, const char *name, double value) {
    xml_set_attribute(node, name, short_text("%.1f", value).text);
}

static xmlNode *add_at(xmlNode *svg, const char *name, const char *text, double x, double y) {
    xmlNode *node = xml_add(svg, svg->ns, name, text);

    set_number(node, "x", x);
    set_number(node, "y", y);
    return node;
}

static void add_box(xmlNode *svg, double x, double y, double width, double height, const char *colour) {
    xmlNode *box = add_at(svg, "rect", NULL, x, y);

    set_number(box, "width", width);
    set_number(box, "height", height);
    xml_set_attribute(box, "fill", colour);
}

/* Keeps the end of a long path, which is where paths differ. */
static void add_label(xmlNode *svg, const char *file, double y) {
    const char *tail = file + strlen(file) - MIN_OF(strlen(file), LABEL_BYTES_MAX);

    while (((unsigned char)*tail & 0xc0) == 0x80)
        tail++;
    ShortText label = short_text("%s%s", tail > file ? "…" : "", tail);
    xml_set_attribute(add_at(svg, "text", label.text, BARS_LEFT - 8, y), "text-anchor", "end");
}

static void add_bar(xmlNode *svg, json_t *figure, int decimals, double scale, double top) {
    double mean = member_real(figure, "mean"), min = member_real(figure, "min"),
           max = member_real(figure, "max");
    json_t *change = json_object_get(figure, "change_percent");
    ShortText label = short_text("%.*f", decimals, mean);

    add_box(svg, BARS_LEFT, top, mean * scale, BAR, change ? "#56b4e9" : "#b0b0b0");
    add_box(svg, BARS_LEFT + min * scale, top + BAR / 2.0 - 1, MAX_OF((max - min) * scale, 1), 2, "black");
    if (json_is_real(change))
        TEXT_APPEND(label.text, " (%+.0f%%%s)", json_real_value(change),
                    member_is_true(figure, "beyond_spread") ? "" : ", unclear");
    add_at(svg, "text", label.text, BARS_LEFT + max * scale + 8, top + BAR - 3);
}

/* Returns where the next panel begins. */
static double add_panel(xmlNode *svg, json_t *result, Measure measure, double y) {
    double largest = 0;

    FOREACH_ITEM (configuration, result, "configurations")
        largest = MAX_OF(largest, member_real(comparison_measure(configuration, measure), "max"));

    xml_set_attribute(add_at(svg, "text", measure_kinds[measure].label, MARGIN, y + BAR), "font-weight",
                      "bold");
    FOREACH_ITEM (configuration, result, "configurations") {
        y += ROW;
        add_label(svg, member_text(configuration, "file"), y + BAR - 3);
        add_bar(svg, comparison_measure(configuration, measure), measure_kinds[measure].decimals,
                largest > 0 ? BARS_WIDTH / largest : 0, y);
    }
    return y + ROW + MARGIN / 2.0;
}

int comparison_chart(json_t *result, char **ret_svg, Error *error) {
    double y = MARGIN / 2.0;
    _cleanup_(xmlFreeDocp) xmlDoc *doc = NULL;

    int r = xml_parse("the chart", frame, &doc, error);
    if (r != 0)
        return r;

    xmlNode *svg = xmlDocGetRootElement(doc);
    FOREACH_MEASURE (measure, json_array_get(json_object_get(result, "configurations"), 0))
        y = add_panel(svg, result, measure, y);
    ShortText caption = short_text("Means of %" PRIu64 " runs, with lines from minimum to maximum.%s",
                                   member_number(result, "runs"),
                                   member_is_true(result, "emulated") ? " The machine is emulated." : "");
    add_at(svg, "text", caption.text, MARGIN, y + BAR);
    set_number(svg, "width", WIDTH);
    set_number(svg, "height", y + ROW + MARGIN);

    return xml_format(doc, ret_svg);
}
