/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"
#include "tests/unit/testing.h"

/* A model of libvirt and QEMU, which stands in for nsevd's worker. It knows what really runs, and with what.
 */

#define DOMAINS 5
#define CALLS_MAX 128

typedef struct ModelDomain {
    Uuid uuid;
    char *stored, *live;
    DomainState state;
    bool announced; /* an event about it is on its way */
    bool rebooted;

    /* Of its launch. */
    Call *starter; /* nsevd's call that waits for it */
    unsigned id;
    Mechanism mechanism;
    RangeSet ranges;
    bool lies;    /* its QEMU ignores the protection */
    bool has_run; /* other than by a race with the job that starts it */

    /* What callers have been promised, or have asked for. */
    uint64_t reserved_until_usec;
    bool reserved_own_key;
    bool standing;
    unsigned kills_ordered;
} ModelDomain;

typedef struct ModelHost {
    Dice dice;
    Core *core; /* NULL while nsevd is down */
    const char *runtime_dir;
    bool libvirt_is_up, connected, connection_lost;
    bool calm; /* nothing fails */
    ModelDomain domains[DOMAINS];
    struct {
        Call *call;
        bool begun, finished;
    } calls[CALLS_MAX];
    size_t n_calls;
    uint64_t launches, vetoes, kills_unasked;
} ModelHost;

void model_submit(void *userdata, Call *call);
/* Moves one call, launch or event along. Returns false if there is none. */
bool model_progress(ModelHost *host);
void model_forget_nsevd(ModelHost *host);

/* What virsh and guests do. With `filtered`, XML goes by nsevd first. */
void model_define(ModelHost *host, ModelDomain *domain, const char *xml, bool filtered);
void model_undefine(ModelDomain *domain);
void model_start(ModelHost *host, ModelDomain *domain, bool filtered);
void model_end(ModelHost *host, ModelDomain *domain);
void model_set_state(ModelDomain *domain, DomainState from, DomainState to);
