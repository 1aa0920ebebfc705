/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"
#include "lib/sev/product.h"

/* The TCB version: a security patch level for each part of the platform's firmware. */

#define TCB_SIZE 8
#define TCB_ABSENT (-1)

typedef enum TcbPart {
    TCB_FMC, /* from Turin on */
    TCB_BOOT_LOADER,
    TCB_TEE,
    TCB_SNP,
    TCB_MICROCODE,
    _TCB_PART_MAX,
} TcbPart;

/* As the key service spells them. */
extern const char *const tcb_part_names[];

typedef struct Tcb {
    int levels[_TCB_PART_MAX];
} Tcb;

extern const Tcb empty_tcb;

/* Empty for a product whose layout is not known. */
Tcb tcb_decode(Product product, const uint8_t raw[static TCB_SIZE]);
/* Takes what tcb_format() gives, with any parts left out. */
int tcb_parse(const char *source, const char *text, Tcb *ret, Error *error);

/* Such as "bl=3,tee=0,snp=8,ucode=115". */
ShortText tcb_format(const Tcb *tcb);
json_t *tcb_to_json(Tcb tcb);

static inline bool tcb_equal(const Tcb *a, const Tcb *b) {
    return memcmp(a, b, sizeof(Tcb)) == 0;
}

/* Whether it has every part that the minimum has, and none is below it. */
bool tcb_reaches(const Tcb *tcb, const Tcb *minimum);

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

Tcb processor_minimum_tcb(const Processor *processor);
