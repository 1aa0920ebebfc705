/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"

/* The figures of 'nsevctl compare', and its table and chart. */

typedef enum Measure {
    MEASURE_START_EXITS,
    MEASURE_START_SEC,
    MEASURE_IDLE_EXITS,
    MEASURE_LOAD_EXITS,
    MEASURE_LOAD_SEC,
    MEASURE_LOAD_XPTI_SWITCHES,
    _MEASURE_MAX,
} Measure;

typedef struct MeasureKind {
    const char *key;
    const char *label;
    int decimals;
} MeasureKind;

extern const MeasureKind measure_kinds[_MEASURE_MAX];

/* Adds one run's figures to a configuration's "measures". One that is NAN was not measured, in any run. */
int comparison_add_run(json_t *configuration, const double figures[static _MEASURE_MAX]);

/* Gives each measure its mean and spread, and its change from the first configuration. */
int comparison_summarize(json_t *configurations);

static inline json_t *comparison_measure(json_t *configuration, Measure measure) {
    return json_object_get(json_object_get(configuration, "measures"), measure_kinds[measure].key);
}

#define FOREACH_MEASURE(measure, configuration)                      \
    for (Measure measure = 0; (measure) < _MEASURE_MAX; (measure)++) \
        if (comparison_measure((configuration), (measure)))

void print_comparison(json_t *result);
int comparison_chart(json_t *result, char **ret_svg, Error *error);
