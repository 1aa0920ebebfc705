/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Draws a panel for each measure, with a bar for each mean and a line from minimum to maximum. */

#include <inttypes.h>

#include "cli/common/output.h"
#include "cli/perf/comparison.h"
#include "lib/base/xml.h"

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
    char text[32];

    snprintf(text, sizeof(text), "%.1f", value);
    xml_set_attribute(node, name, text);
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
    char label[LABEL_BYTES_MAX + 8];

    while (((unsigned char)*tail & 0xc0) == 0x80)
        tail++;
    snprintf(label, sizeof(label), "%s%s", tail > file ? "…" : "", tail);
    xml_set_attribute(add_at(svg, "text", label, BARS_LEFT - 8, y), "text-anchor", "end");
}

static void add_bar(xmlNode *svg, json_t *figure, int decimals, double scale, double top) {
    double mean = member_real(figure, "mean"), min = member_real(figure, "min"),
           max = member_real(figure, "max");
    json_t *change = json_object_get(figure, "change_percent");
    char text[128], note[48] = "";

    add_box(svg, BARS_LEFT, top, mean * scale, BAR, change ? "#56b4e9" : "#b0b0b0");
    add_box(svg, BARS_LEFT + min * scale, top + BAR / 2.0 - 1, MAX_OF((max - min) * scale, 1), 2, "black");
    if (json_is_real(change))
        snprintf(note, sizeof(note), " (%+.0f%%%s)", json_real_value(change),
                 member_is_true(figure, "beyond_spread") ? "" : ", unclear");
    snprintf(text, sizeof(text), "%.*f%s", decimals, mean, note);
    add_at(svg, "text", text, BARS_LEFT + max * scale + 8, top + BAR - 3);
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
    xmlDoc *doc = NULL;
    char caption[160];

    int r = xml_parse("the chart", frame, &doc, error);
    if (r != 0)
        return r;

    xmlNode *svg = xmlDocGetRootElement(doc);
    for (Measure measure = 0; measure < _MEASURE_MAX; measure++)
        y = add_panel(svg, result, measure, y);
    snprintf(caption, sizeof(caption), "Means of %" PRIu64 " runs, with lines from minimum to maximum.%s",
             member_number(result, "runs"),
             member_is_true(result, "emulated") ? " The machine is emulated." : "");
    add_at(svg, "text", caption, MARGIN, y + BAR);
    set_number(svg, "width", WIDTH);
    set_number(svg, "height", y + ROW + MARGIN);

    r = xml_format(doc, ret_svg);
    xmlFreeDoc(doc);
    return r;
}
