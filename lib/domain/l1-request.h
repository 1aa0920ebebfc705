/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/xml.h"
#include "lib/host/pools.h"

/* <nsev:nested> in a request: the guest is an L1, and this is what it needs for guests of its own. */

#define L1_REQUEST_ELEMENT "nested"
#define L1_WINDOW_PARAMETER "sev_l1_window"
/* The most that L1's kernel and QEMU take. */
#define L1_ASIDS_MAX 4095
#define L1_VMSAS_MAX 252

/* Zeroed if there is no such element. */
typedef struct L1Request {
    xmlNode *node;
    L1Grant grant;
    bool passthrough;
    uint64_t vmsas; /* 0 for one a vCPU */
    RangeSet windows;
} L1Request;

int l1_request_read(xmlNode *node, L1Request *ret, Error *error);

/* How many VMSAs L0 adds to its launch, and so to its measurement. */
uint64_t l1_request_vmsa_pool(const L1Request *request, Variant variant, uint64_t vcpus);

/* The words that have L1's kernel reserve the windows, which are "" if there are none. */
char *l1_request_kernel_words(const L1Request *request);
