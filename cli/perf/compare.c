/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <math.h>

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/interrupt.h"
#include "cli/guests/temporary-guest.h"
#include "cli/perf/comparison.h"
#include "cli/perf/exit-meter.h"
#include "lib/base/clock.h"
#include "lib/base/input.h"
#include "lib/base/program.h"

#define CONFIGURATIONS_MAX 16
#define RUNS_MIN 3
#define RUNS_MAX 100
#define READY_POLL_USEC (USEC_PER_SEC / 4)

static OPTION(ready_option, "ready", "COMMAND",
              "Shell command that succeeds once the guest named $NSEV_GUEST has booted");
static OPTION(workload_option, "workload", "COMMAND",
              "Shell command that runs the workload in $NSEV_GUEST and waits for it");
static OPTION(runs_option, "runs", "NUMBER", "How many times to run each domain (default and minimum: 3)");
static OPTION(idle_option, "idle", "SECONDS", "How long each guest idles before the workload (default: 10)");
static OPTION(timeout_option, "timeout", "SECONDS",
              "How long --ready and --workload may each take (default: 3600)");
static OPTION(chart_option, "chart", "FILE", "Also write an SVG chart to FILE");

typedef struct Comparison {
    uint64_t runs;
    uint64_t idle_sec;
    uint64_t timeout_sec;
    Domain *domains[CONFIGURATIONS_MAX];
    json_t *configurations;
    ExitMeter meter;
    bool paravirtual; /* so its guests have no VM exits to count */
    bool emulated;
} Comparison;

static void comparison_done(Comparison *comparison) {
    for (size_t i = 0; i < CONFIGURATIONS_MAX; i++)
        domain_free(comparison->domains[i]);
    json_decref(comparison->configurations);
    exit_meter_done(&comparison->meter);
}

static int read_options(char **operands, Comparison *c, Error *error) {
    size_t count = 0;

    while (operands[count])
        count++;

    int r = option_get_number(&runs_option, RUNS_MIN, RUNS_MAX, &c->runs, error);
    keep_first(&r, option_get_number(&idle_option, 1, TIMEOUT_MAX_SEC, &c->idle_sec, error));
    keep_first(&r, option_get_number(&timeout_option, 1, TIMEOUT_MAX_SEC, &c->timeout_sec, error));
    if (count < 2 || count > CONFIGURATIONS_MAX)
        r = refuse(error, REFUSAL_INVALID, "give 2 to %d domains to compare; the first is the baseline",
                   CONFIGURATIONS_MAX);
    if (isempty(workload_option.value) || isempty(ready_option.value))
        r = refuse(
            error, REFUSAL_INVALID,
            "give --ready and --workload, as in --ready 'ssh $NSEV_GUEST true' --workload 'ssh $NSEV_GUEST make'");
    return r;
}

static int read_configuration(const char *path, size_t index, Comparison *c, Error *error) {
    _cleanup_free_ char *xml = NULL, *label = text_escape(input_name(path));
    RequestOptions options = request_from_options();

    int r = input_read(path, &xml, error);
    if (r == 0)
        r = domain_parse_request(input_name(path), xml, &options, &c->domains[index], error);
    if (r == 0 &&
        json_array_append_new(c->configurations, json_pack("{s:s, s:{}}", "file", label, "measures")) < 0)
        r = -ENOMEM;
    return r;
}

/* Checked up front, so that no runs are wasted before a refusal. */
static int check_admitted(const Domain *domain, Error *error) {
    _cleanup_json_ json_t *plan = NULL;
    _cleanup_free_ char *xml = NULL;

    int r = xml_format(domain->doc, &xml);
    if (r == 0)
        r = temporary_guest_check_unused(domain, error);
    if (r == 0)
        r = client_call(CALL_QUERY, "Plan", &plan, error, "sa{ss}", xml, 0);
    if (r == 0 && member_is(plan, "evidence", "rehearsed"))
        return refuse(error, REFUSAL_UNSUPPORTED, "nsevd is rehearsing, so no protection would be in effect");
    return r != 0 ? r : client_plan_result(plan, error);
}

static int run_shell(const Comparison *c, const char *command, ProgramResult *ret, Error *error) {
    int r = program_run((const char *const[]){"sh", "-c", command, NULL}, c->timeout_sec, ret, error);

    return r == REFUSAL_BUSY
               ? refuse(error, r, "\"%.200s\" did not end within %" PRIu64 " s; raise --timeout", command,
                        c->timeout_sec)
               : r;
}

static int await_ready(const Comparison *c, Error *error) {
    uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + c->timeout_sec * USEC_PER_SEC;

    for (;;) {
        _cleanup_(program_result_done) ProgramResult result = {0};

        int r = run_shell(c, ready_option.value, &result, error);
        if (r != 0 || result.status == 0)
            return r;
        if (clock_usec(CLOCK_MONOTONIC) > deadline)
            return refuse(error, REFUSAL_BUSY,
                          "--ready still fails after %" PRIu64 " s (%.200s); fix it, or raise --timeout",
                          c->timeout_sec, program_last_line(&result));
        if ((r = interruptible_sleep(READY_POLL_USEC)) != 0)
            return r;
    }
}

static int sample_guest(Comparison *c, const TemporaryGuest *guest, json_t **ret, Error *error) {
    _cleanup_json_ json_t *sample = NULL;

    int r = exit_meter_sample(&c->meter, &sample, error);
    if (r == 0 && !(*ret = json_incref(exit_sample_find(sample, guest->uuid.text))))
        return refuse(error, REFUSAL_UNSUPPORTED,
                      "KVM has no counters for the guest, which may have stopped");
    return r;
}

static int run_workload(const Comparison *c, double *ret_seconds, Error *error) {
    _cleanup_(program_result_done) ProgramResult result = {0};

    int r = run_shell(c, workload_option.value, &result, error);
    if (r == 0 && result.status != 0)
        return refuse(error, REFUSAL_INVALID, "--workload ended with status %d (%.200s); fix it",
                      result.status, program_last_line(&result));
    *ret_seconds = (double)result.usec / 1e6;
    return r;
}

/* Measures a booted guest, first idle and then under the workload. */
static int measure_exits(Comparison *c, const TemporaryGuest *guest, json_t *configuration,
                         double figures[static _MEASURE_MAX], Error *error) {
    _cleanup_json_ json_t *ready = NULL, *rested = NULL, *loaded = NULL;

    int r = sample_guest(c, guest, &ready, error);
    if (r == 0)
        r = interruptible_sleep(c->idle_sec * USEC_PER_SEC);
    if (r == 0)
        r = sample_guest(c, guest, &rested, error);
    if (r == 0)
        r = run_workload(c, &figures[MEASURE_LOAD_SEC], error);
    if (r == 0)
        r = sample_guest(c, guest, &loaded, error);
    if (r != 0)
        return r;

    _cleanup_json_ json_t *idle = exits_between(ready, rested), *load = exits_between(rested, loaded);
    figures[MEASURE_START_EXITS] = (double)member_number(ready, "exits");
    figures[MEASURE_IDLE_EXITS] = member_real(idle, "exits_per_sec");
    figures[MEASURE_LOAD_EXITS] = (double)member_number(load, "exits");
    return !idle || json_object_set(configuration, "load_reasons", json_object_get(load, "reasons")) < 0
               ? -ENOMEM
               : 0;
}

/* Has Xen asked afresh, and gives that row of the runtime check. */
static int read_xpti(TemporaryGuest *guest, json_t **ret, Error *error) {
    int r = temporary_guest_reconcile(guest, error);
    if (r != 0)
        return r;
    FOREACH_ITEM (row, guest->status, "effect")
        if (member_is(row, "name", "xpti") && json_object_get(row, "switches")) {
            *ret = json_incref(row);
            return 0;
        }
    return refuse(error, REFUSAL_UNSUPPORTED, "Xen does not say whether the guest has XPTI; boot nsev-xen");
}

/* A comparison of XPTI is worth nothing unless the workload is seen to switch page tables in just one guest.
 */
static int measure_paravirtual(Comparison *c, TemporaryGuest *guest, double figures[static _MEASURE_MAX],
                               Error *error) {
    _cleanup_json_ json_t *before = NULL, *after = NULL;

    int r = read_xpti(guest, &before, error);
    if (r == 0)
        r = run_workload(c, &figures[MEASURE_LOAD_SEC], error);
    if (r == 0)
        r = read_xpti(guest, &after, error);
    if (r != 0)
        return r;

    uint64_t switches = member_number(after, "switches") - member_number(before, "switches");
    if (member_is_true(after, "on") != (switches > 0))
        return refuse(error, REFUSAL_UNSUPPORTED,
                      "Xen says that XPTI is %s, but counted %" PRIu64
                      " switches under the workload; check that --workload runs in the guest",
                      member_is_true(after, "on") ? "on" : "off", switches);
    figures[MEASURE_LOAD_XPTI_SWITCHES] = (double)switches;
    return 0;
}

/* The policy may choose another mechanism as the host fills. */
static int record_protection(json_t *configuration, json_t *status, Error *error) {
    static const char *const members[] = {"mechanism", "variant"};

    for (size_t i = 0; i < ELEMENTSOF(members); i++) {
        json_t *before = json_object_get(configuration, members[i]),
               *now = json_object_get(status, members[i]);

        if (before && !json_equal(before, now))
            return refuse(error, REFUSAL_UNSUPPORTED, "it got %s in one run and %s in another; ask for one",
                          json_string_value(before), json_string_value(now));
        if (json_object_set(configuration, members[i], now) < 0)
            return -ENOMEM;
    }
    return json_object_set(configuration, "effect", json_object_get(status, "effect")) < 0 ? -ENOMEM : 0;
}

static int run_once(Comparison *c, size_t index, Error *error) {
    json_t *configuration = json_array_get(c->configurations, index);
    uint64_t start = clock_usec(CLOCK_MONOTONIC);
    _cleanup_(temporary_guest_done) TemporaryGuest guest = {0};
    double figures[_MEASURE_MAX];

    for (Measure measure = 0; measure < _MEASURE_MAX; measure++)
        figures[measure] = NAN;

    int r = interrupted() ? -EINTR : temporary_guest_start(&guest, c->domains[index], error);
    if (r == 0)
        r = temporary_guest_check_runtime(&guest, error);
    if (r == 0 && (setenv("NSEV_GUEST", c->domains[index]->name, true) < 0 ||
                   setenv("NSEV_GUEST_UUID", guest.uuid.text, true) < 0))
        r = -ENOMEM;
    if (r == 0)
        r = await_ready(c, error);
    figures[MEASURE_START_SEC] = (double)(clock_usec(CLOCK_MONOTONIC) - start) / 1e6;
    if (r == 0)
        r = c->paravirtual ? measure_paravirtual(c, &guest, figures, error)
                           : measure_exits(c, &guest, configuration, figures, error);

    /* Only now has KVM mapped enough memory to report the page size. */
    if (r == 0)
        r = temporary_guest_reconcile(&guest, error);
    if (r == 0)
        r = temporary_guest_check_runtime(&guest, error);
    if (r == 0)
        r = record_protection(configuration, guest.status, error);
    c->emulated = member_is_true(guest.status, "emulated");
    return r != 0 ? r : comparison_add_run(configuration, figures);
}

static int name_failed_domain(const Comparison *c, size_t index, int r, Error *error) {
    if (r != 0)
        error_add(error, "%s %s, so there is no report",
                  interrupted() ? "interrupted at" : "the failure is in",
                  member_text(json_array_get(c->configurations, index), "file"));
    return r;
}

static int run_all(Comparison *c, Error *error) {
    size_t count = json_array_size(c->configurations);
    int r = 0;

    for (size_t i = 0; r == 0 && i < count; i++)
        r = name_failed_domain(c, i, check_admitted(c->domains[i], error), error);
    c->paravirtual = domain_is_paravirtual(c->domains[0]);
    if (r == 0 && !c->paravirtual)
        r = exit_meter_start(&c->meter, error);

    /* Round-robin, so that any drift in the host's speed affects all domains equally. */
    for (size_t turn = 0; r == 0 && turn < c->runs * count; turn++) {
        if (isatty(STDERR_FILENO))
            fprintf(stderr, "run %zu of %" PRIu64 ": %s\n", turn / count + 1, c->runs,
                    member_text(json_array_get(c->configurations, turn % count), "file"));
        r = name_failed_domain(c, turn % count, run_once(c, turn % count, error), error);
    }
    return r != 0 ? r : comparison_summarize(c->configurations);
}

static int command_compare(char **operands, json_t **ret, Error *error) {
    _cleanup_(comparison_done) Comparison c = {
        .runs = RUNS_MIN, .idle_sec = 10, .timeout_sec = 3600, .configurations = json_array()};
    const char *chart = chart_option.value;
    _cleanup_free_ char *svg = NULL;

    interrupt_catch();

    int r = read_options(operands, &c, error);
    for (size_t i = 0; r == 0 && operands[i]; i++)
        r = read_configuration(operands[i], i, &c, error);
    if (r == 0 && chart)
        r = output_check_writable(chart, error);
    if (r == 0)
        r = run_all(&c, error);
    if (r != 0)
        return r;

    *ret = json_pack("{s:I, s:b, s:s, s:O, s:o}", "runs", (json_int_t)c.runs, "emulated", c.emulated,
                     "source", c.paravirtual ? "hypfs" : exit_meter_source(&c.meter), "configurations",
                     c.configurations, "warnings", json_from_string_list(&c.meter.warnings));
    if (!*ret || !chart)
        return *ret ? 0 : -ENOMEM;
    r = comparison_chart(*ret, &svg, error);
    return r != 0 ? r : output_write(chart, svg, error);
}

const Command compare_commands[] = {
    {"compare", "FILE...",
     "Compare domains' VM exits and times on one workload\n"
     "Each domain is started, measured and deleted in turn. The first is the baseline.",
     OPTION_LIST(&ready_option, &workload_option, &runs_option, &idle_option, &timeout_option, &chart_option,
                 &request_options),
     command_compare, print_comparison},
    {0},
};
