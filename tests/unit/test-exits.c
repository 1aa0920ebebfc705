/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* From histograms in the shape of Linux 6.12's to the figures of 'nsevctl exits'. */

#include <ftw.h>
#include <sys/stat.h>

#include "cli/common/output.h"
#include "cli/perf/exit-meter.h"
#include "lib/base/file.h"
#include "tests/unit/testing.h"

#define ENTRY(thread, reason, hits) \
    "{ common_pid:         " #thread ", exit_reason:        " #reason " } hitcount:        " #hits "\n"
#define UUID "0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9"

static void write_histogram(const ExitTrace *trace, const char *event, const char *entries, int dropped) {
    _cleanup_free_ char
        *directory = text_format("%s/events/kvm/%s", trace->directory, event),
        *path = text_format("%s/hist", directory),
        *text =
            text_format("# event histogram\n#\n\n%s\nTotals:\n    Hits: 1\n    Entries: 1\n    Dropped: %d\n",
                        entries, dropped);

    require(directory && path && text);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    require(file_replace(path, text) == 0);
}

static int make_trace(void **state) {
    static ExitTrace trace;

    trace = (ExitTrace){.directory = "/tmp/nsev-trace-XXXXXX",
                        .names = json_pack("{s:s, s:s, s:s, s:s}", "123", "io", "124", "msr", "1024", "npf",
                                           "1027", "vmgexit")};
    *state = &trace;
    return mkdtemp(trace.directory) ? 0 : -1;
}

static int remove_file(const char *path, _unused_ const struct stat *status, _unused_ int type,
                       _unused_ struct FTW *place) {
    return remove(path);
}

static int remove_trace(void **state) {
    ExitTrace *trace = *state;

    json_decref(trace->names);
    return nftw(trace->directory, remove_file, 8, FTW_DEPTH | FTW_PHYS);
}

/* Of a guest with the threads 11 and 12. */
static json_t *sample(const ExitTrace *trace, int seconds, int exits, bool *ret_dropped) {
    json_t *guest = json_pack("{s:s, s:s, s:i, s:i, s:i, s:{}, s:{}}", "name", "guest", "uuid", UUID, "pid",
                              10, "time_usec", seconds * 1000000, "exits", exits, "reasons", "nested");
    _cleanup_json_ json_t *threads = json_pack("{s:O, s:O}", "11", guest, "12", guest);
    _cleanup_(error_done) Error error = {0};

    require(exit_trace_read(trace, threads, ret_dropped, &error) == 0);
    return guest;
}

static void test_reasons_are_added_up_by_guest_and_ranked(void **state) {
    _cleanup_(string_list_done) StringList rows = {0};
    const ExitTrace *trace = *state;
    bool dropped = false;
    json_t *reason;
    size_t i;

    write_histogram(trace, "kvm_exit", ENTRY(11, 1024, 100) ENTRY(11, 124, 7), 0);
    write_histogram(trace, "kvm_nested_vmexit", "", 0);
    write_histogram(trace, "kvm_vmgexit_enter", "", 0);
    _cleanup_json_ json_t *before = sample(trace, 1, 107, &dropped);
    assert_false(dropped);

    write_histogram(trace, "kvm_exit",
                    ENTRY(11, 1024, 130) ENTRY(12, 1024, 10) ENTRY(11, 124, 7) ENTRY(12, 1027, 60)
                        ENTRY(12, 255, 2) ENTRY(99, 123, 5000),
                    0);
    write_histogram(trace, "kvm_nested_vmexit", ENTRY(12, 1024, 10), 0);
    write_histogram(trace, "kvm_vmgexit_enter", ENTRY(12, 123, 56), 3);
    _cleanup_json_ json_t *after = sample(trace, 3, 209, &dropped), *interval = exits_between(before, after);
    assert_true(dropped);

    json_array_foreach (json_object_get(interval, "reasons"), i, reason)
        string_list_addf(&rows, "%s %d %.0f/s %d", member_text(reason, "reason"),
                         (int)member_number(reason, "exits"), member_real(reason, "exits_per_sec"),
                         (int)member_number(reason, "nested"));

    _cleanup_free_ char *text = string_list_join(&rows, ", ");
    assert_string_equal(text, "vmgexit/io 56 28/s 0, npf 40 20/s 10, vmgexit 4 2/s 0, 0xff 2 1/s 0");
    assert_int_equal(member_number(interval, "exits"), 102);
    assert_float_equal(member_real(interval, "exits_per_sec"), 51, 1e-6);
}

static void test_a_name_wins_over_a_process_id(_unused_ void **state) {
    _cleanup_json_ json_t *guests = json_pack("[{s:s, s:s, s:i}, {s:s, s:s, s:i}]", "name", "a", "uuid", UUID,
                                              "pid", 7, "name", "7", "uuid", "", "pid", 8);

    assert_ptr_equal(exit_sample_find(guests, "7"), json_array_get(guests, 1));
    assert_ptr_equal(exit_sample_find(guests, "8"), json_array_get(guests, 1));
    assert_ptr_equal(exit_sample_find(guests, "0F1E2D3C-4B5A-4978-8695-A4B3C2D1E0F9"),
                     json_array_get(guests, 0));
    assert_null(exit_sample_find(guests, ""));
    assert_null(exit_sample_find(guests, "9"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_reasons_are_added_up_by_guest_and_ranked, make_trace,
                                        remove_trace),
        cmocka_unit_test(test_a_name_wins_over_a_process_id),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
