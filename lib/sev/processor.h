/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/sev/tcb.h"

typedef struct SourcedLevel {
    int level;
    const char *source;
} SourcedLevel;

/* One stepping of a product, and the oldest firmware to accept on it. Each numbers its microcode anew. */
typedef struct Processor {
    const char *name;
    Product product;
    uint8_t family, model, stepping;
    SourcedLevel snp, microcode;
} Processor;

#define PROCESSORS_COUNT 7

/* Each product's first is the one with its name, and has its highest levels. */
extern const Processor processors[PROCESSORS_COUNT];

/* These give NULL for one that is not in the table. */
const Processor *processor_from_cpuid(unsigned family, unsigned model, unsigned stepping);
const Processor *processor_from_product(Product product);

Tcb processor_minimum_tcb(const Processor *processor);
