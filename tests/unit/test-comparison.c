/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What 'nsevctl compare' will report on, and its figures, table and chart. */

#include <math.h>
#include <sys/mman.h>

#include "cli/common/output.h"
#include "cli/guests/temporary-guest.h"
#include "cli/perf/comparison.h"
#include "lib/base/file.h"
#include "lib/base/xml.h"
#include "tests/unit/testing.h"

#define RUNS 3
#define HOSTILE_NAME "</text><script>&amp;\"'%s"

/* Each run's figures, in the order of the measures. KVM has no XPTI. */
static const double baseline[RUNS][_MEASURE_MAX] = {
    {100, 2, 0, 1000, 0, NAN}, {110, 4, 0, 1000, 0, NAN}, {150, 6, 0, 1000, 0, NAN}};
static const double other[RUNS][_MEASURE_MAX] = {
    {30, 6, 0, 1001, 1, NAN}, {30, 7, 0, 1001, 2, NAN}, {30, 8, 0, 1001, 3, NAN}};

static json_t *configuration_of(const char *file, const double runs[RUNS][_MEASURE_MAX]) {
    json_t *configuration =
        json_pack("{s:s, s:{}, s:[{s:s, s:s}], s:[{s:s, s:i}]}", "file", file, "measures", "effect", "name",
                  "page-size", "reported", "2 MiB", "load_reasons", "reason", "npf", "exits", 900);

    for (size_t run = 0; run < RUNS; run++)
        require(comparison_add_run(configuration, runs[run]) == 0);
    return configuration;
}

static json_t *compare(const char *first, const char *second) {
    json_t *result = json_pack("{s:i, s:b, s:[o, o]}", "runs", RUNS, "emulated", true, "configurations",
                               configuration_of(first, baseline), configuration_of(second, other));

    require(comparison_summarize(json_object_get(result, "configurations")) == 0);
    return result;
}

static json_t *figure_of(json_t *result, size_t configuration, Measure measure) {
    return comparison_measure(json_array_get(json_object_get(result, "configurations"), configuration),
                              measure);
}

static void assert_member(json_t *figure, const char *key, double expected) {
    assert_true(json_is_real(json_object_get(figure, key)));
    assert_float_equal(member_real(figure, key), expected, 1e-4);
}

static void test_mean_and_spread(_unused_ void **state) {
    _cleanup_json_ json_t *result = compare("a", "b");
    json_t *figure = figure_of(result, 0, MEASURE_START_EXITS);

    assert_int_equal(json_array_size(json_object_get(figure, "values")), RUNS);
    assert_member(figure, "mean", 120);
    assert_member(figure, "min", 100);
    assert_member(figure, "max", 150);
    assert_member(figure, "deviation", 26.45751); /* the root of (400 + 100 + 900) / 2 */
    assert_null(json_object_get(figure, "change_percent"));
    assert_member(figure_of(result, 1, MEASURE_START_EXITS), "deviation", 0);
}

static void test_a_change_counts_only_beyond_the_spread(_unused_ void **state) {
    static const struct {
        Measure measure;
        double percent;
        bool beyond;
    } changes[] = {
        {MEASURE_START_EXITS, -75, true},
        {MEASURE_START_SEC, 75, false}, /* one run of each took 6 s */
        {MEASURE_IDLE_EXITS, 0, false},
        {MEASURE_LOAD_EXITS, 0.1, true},
    };
    _cleanup_json_ json_t *result = compare("a", "b");

    for (size_t i = 0; i < ELEMENTSOF(changes); i++) {
        json_t *figure = figure_of(result, 1, changes[i].measure);

        assert_member(figure, "change_percent", changes[i].percent);
        assert_int_equal(member_is_true(figure, "beyond_spread"), changes[i].beyond);
    }
    assert_true(json_is_null(json_object_get(figure_of(result, 1, MEASURE_LOAD_SEC), "change_percent")));
}

static char *printed(json_t *result) {
    _cleanup_close_ int file = memfd_create("printed", 0), saved = dup(STDOUT_FILENO);
    char *text = NULL;
    size_t size;

    fflush(stdout);
    require(file >= 0 && saved >= 0 && dup2(file, STDOUT_FILENO) >= 0);
    print_comparison(result);
    fflush(stdout);
    require(dup2(saved, STDOUT_FILENO) >= 0 && lseek(file, 0, SEEK_SET) == 0);
    require(fd_read_all(file, MIB, &text, &size) == 0);
    return text;
}

static void test_the_table(_unused_ void **state) {
    _cleanup_json_ json_t *result = compare("a.xml", "\033[2J%s\n");
    _cleanup_free_ char *text = printed(result);

    /* clang-format off */
    assert_string_equal(text,
        "a.xml\n"
        "  page-size          2 MiB\n"
        "  last load's exits  900 npf\n"
        "\n"
        "\\x1b[2J%s\\x0a\n"
        "  page-size          2 MiB\n"
        "  last load's exits  900 npf\n"
        "\n"
        "MEASURE               CONFIGURATION  MEAN        SPREAD  CHANGE\n"
        "Start, exits          a.xml           120    100 to 150\n"
        "                      \\x1b[2J%s\\x0a    30      30 to 30  -75.0%\n"
        "Start, seconds        a.xml          4.00  2.00 to 6.00\n"
        "                      \\x1b[2J%s\\x0a  7.00  6.00 to 8.00  +75.0%  within the spread\n"
        "Idle, exits a second  a.xml           0.0    0.0 to 0.0\n"
        "                      \\x1b[2J%s\\x0a   0.0    0.0 to 0.0   +0.0%  within the spread\n"
        "Load, exits           a.xml          1000  1000 to 1000\n"
        "                      \\x1b[2J%s\\x0a  1001  1001 to 1001   +0.1%\n"
        "Load, seconds         a.xml          0.00  0.00 to 0.00\n"
        "                      \\x1b[2J%s\\x0a  2.00  1.00 to 3.00  from 0\n"
        "\n"
        "Each ran 3 times, in turn. This is an emulated machine, so its timings say nothing about hardware.\n");
    /* clang-format on */
}

static void test_the_chart_is_to_scale_and_names_stay_text(_unused_ void **state) {
    _cleanup_json_ json_t *result = compare("/a/long/path/to/ééééééééééééé.xml.", HOSTILE_NAME);
    _cleanup_(string_list_done) StringList texts = {0}, bars = {0};
    _cleanup_(error_done) Error error = {0};
    _cleanup_free_ char *svg = NULL;
    xmlDoc *doc = NULL;

    require(comparison_chart(result, &svg, &error) == 0 && xml_parse("chart", svg, &doc, &error) == 0);
    FOREACH_CHILD (node, xmlDocGetRootElement(doc)) {
        assert_string_equal(xml_namespace(node), "http://www.w3.org/2000/svg");
        assert_null(xmlFirstElementChild(node));
        if (streq(xml_name(node), "text"))
            string_list_add(&texts, xml_text(node));
        else if (xml_attribute_is(node, "height", "16.0"))
            string_list_add(&bars, xml_attribute(node, "width"));
    }
    xmlFreeDoc(doc);

    /* The longest run of each measure is 360 wide. */
    _cleanup_free_ char *widths = string_list_join(&bars, " ");
    assert_string_equal(widths, "288.0 72.0 180.0 315.0 0.0 0.0 359.6 360.0 0.0 240.0");
    assert_true(string_list_contains(&texts, HOSTILE_NAME));
    assert_true(string_list_contains(&texts, "…ééééééééééé.xml."));
    assert_true(string_list_contains(&texts, "30 (-75%)"));
    assert_true(string_list_contains(&texts, "7.00 (+75%, unclear)"));
    assert_non_null(strstr(svg, "The machine is emulated."));
}

static void test_only_what_is_shown_to_be_in_effect_is_reported_on(_unused_ void **state) {
    static const struct {
        const char *change, *cause;
    } cases[] = {
        {"{}", NULL},
        {"{\"evidence\": \"rehearsed\"}", "rehearsing"},
        {"{\"state\": \"defined\"}", "no longer running"},
        {"{\"confirmed\": false}", "not confirmed"},
        {"{\"effect\": []}", "not confirmed"},
        {"{\"effect\": [{\"name\": \"page-size\", \"asked\": \"huge\", \"reported\": \"4 KiB\", \"status\": \"differs\"}]}",
         "page-size is not shown to be in effect: asked for huge, but the hypervisor reports 4 KiB"},
        {"{\"effect\": [{\"status\": \"same\"}, {\"reported\": \"\", \"status\": \"unknown\"}]}",
         "reports nothing"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        _cleanup_json_ json_t *status =
            json_pack("{s:s, s:s, s:b, s:[{s:s}]}", "evidence", "reported", "state", "running", "confirmed",
                      true, "effect", "status", "same");
        _cleanup_(error_done) Error error = {0};

        require(json_object_update_new(status, json_loads(cases[i].change, 0, NULL)) == 0);
        assert_int_equal(temporary_guest_check_runtime(&(TemporaryGuest){.status = status}, &error),
                         cases[i].cause ? REFUSAL_UNSUPPORTED : 0);
        assert_true(!cases[i].cause || strstr(error.reasons.items[0], cases[i].cause));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_mean_and_spread),
        cmocka_unit_test(test_a_change_counts_only_beyond_the_spread),
        cmocka_unit_test(test_the_table),
        cmocka_unit_test(test_the_chart_is_to_scale_and_names_stay_text),
        cmocka_unit_test(test_only_what_is_shown_to_be_in_effect_is_reported_on),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
