/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"
#include "lib/host/pools.h"

/* An export that is being written, and what every format needs to know of the host. */
typedef struct Export {
    json_t *capacity;
    json_t *guests;
    StringList lines;
} Export;

#define add_line(export, ...) string_list_addf(&(export)->lines, __VA_ARGS__)

json_t *export_find_pool(const Export *export, Pool wanted);
/* 0 if the host lacks the pool or its size is unknown: either way it has nothing to offer. */
uint64_t export_pool_total(const Export *export, Pool pool);
/* Advertising an offer whose pool is empty or unknown would only attract guests that are then refused. */
bool export_offers(const Export *export, Choice choice);
const char *export_platform(const Export *export);
