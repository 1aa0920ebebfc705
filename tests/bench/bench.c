/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Runs one measure. Its script in measures/ gives it the sandbox that it needs. */

#include "tests/bench/bench.h"

#include <stdio.h>
#include <time.h>

static const struct {
    const char *name;
    int (*run)(Error *error);
    bool needs_no_sandbox;
} measures[] = {
    {"start", measure_start, false},
    {"define", measure_define, false},
    {"hook", measure_hook, false},
    {"reserve", measure_reserve, false},
    {"throughput", measure_throughput, false},
    {"scale-virtualization", measure_scale_virtualization, false},
    {"scale-passthrough", measure_scale_passthrough, false},
    {"memory", measure_memory, false},
    {"fragmentation", measure_fragmentation, true},
    {"verify", measure_verify, true},
    {"measure", measure_digest, true},
    {"vmsa", measure_vmsa, true},
};

void print_row(Row row) {
    printf("%s\t%s\t%f\t%f\t%s\n", row.name, row.unit, row.figure, row.baseline, row.target);
}

double now_ms(void) {
    struct timespec now = {0};

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare_samples(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double percentile(double *samples, size_t count, size_t percent) {
    qsort(samples, count, sizeof(double), compare_samples);
    return samples[DIV_ROUND_UP(count * percent, 100) - 1];
}

/* SplitMix64. */
uint64_t next_random(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);

    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

static int run(const char *name, Error *error) {
    for (size_t i = 0; i < ELEMENTSOF(measures); i++) {
        if (!streq_ptr(name, measures[i].name))
            continue;
        /* The others would fill a real host's ledger, and restart its daemons. */
        if (!measures[i].needs_no_sandbox && !getenv("NSEV_SANDBOX"))
            break;
        return measures[i].run(error);
    }
    return refuse(error, REFUSAL_INVALID, "this is for './dev bench' to run");
}

int main(int argc, char *argv[]) {
    _cleanup_(error_done) Error error = {0};

    int r = run(argc == 2 ? argv[1] : NULL, &error);
    if (r != 0) {
        _cleanup_free_ char *text = error_text(&error, r, "\n");

        fprintf(stderr, "bench: %s\n", text ? text : "out of memory");
    }
    return result_to_exit_code(r);
}
