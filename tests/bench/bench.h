/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/error.h"

/* Each measure prints its rows. docs/performance.md gives the methods. */
int measure_start(Error *error);
int measure_define(Error *error);
int measure_hook(Error *error);
int measure_reserve(Error *error);
int measure_throughput(Error *error);
int measure_scale_virtualization(Error *error);
int measure_scale_passthrough(Error *error);
int measure_memory(Error *error);
int measure_fragmentation(Error *error);
int measure_verify(Error *error);
int measure_digest(Error *error);
int measure_vmsa(Error *error);

typedef struct Row {
    const char *name;
    const char *unit;
    double figure;
    double baseline; /* 0 if there is none */
    const char *target;
} Row;

void print_row(Row row);

double now_ms(void);
/* Sorts the samples. */
double percentile(double *samples, size_t count, size_t percent);
/* The same sequence on every machine. */
uint64_t next_random(uint64_t *state);
