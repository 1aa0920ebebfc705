/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/perf/exit-trace.h"

/* Counts the VM exits of this machine's guests, whoever started them. */

typedef struct ExitMeter {
    ExitTrace trace;
    StringList warnings;
} ExitMeter;

/* Refuses if KVM has no counters to show. Without tracepoints, it warns and knows fewer reasons. */
int exit_meter_start(ExitMeter *meter, Error *error);
void exit_meter_done(ExitMeter *meter);
const char *exit_meter_source(const ExitMeter *meter);

/* Lists the guests, each with "name", "uuid", "pid", "time_usec", "exits", "reasons" and "nested". */
int exit_meter_sample(ExitMeter *meter, json_t **ret, Error *error);

/* By name, UUID or process id; NULL if the sample has no such guest. */
json_t *exit_sample_find(json_t *sample, const char *wanted);

/* Between two samples of a guest: its "exits", "exits_per_sec" and "reasons", most frequent first. */
json_t *exits_between(json_t *before, json_t *after);
