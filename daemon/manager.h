/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <ev.h>
#include <systemd/sd-bus.h>

#include "daemon/ledger/ledger.h"
#include "daemon/virt/worker.h"
#include "policy/admission.h"

typedef struct Operation Operation;

/* How far the ledger can be trusted to agree with libvirt. */
typedef enum LinkState {
    LINK_DOWN,
    LINK_CONNECTING,
    LINK_COMPARING,
    LINK_UP,
} LinkState;

typedef struct ManagerOptions {
    const char *host_facts;
    const char *policy;
    const char *settings;
    const char *state_dir;
    const char *libvirt_uri;
    bool rehearse;
} ManagerOptions;

/* Since nsevd started. */
typedef struct Counters {
    uint64_t refusals[_REFUSAL_MAX]; /* the first counts faults */
    uint64_t launches;
    uint64_t launch_usec;
} Counters;

#define RESERVE_BATCH_MAX 64

/* All of nsevd's state. Only the loop's thread touches it. */
typedef struct Manager {
    struct ev_loop *loop;
    ManagerOptions options;
    Target target;
    Policy policy;
    char *cordon;
    Counters counters;
    bool l1_reports_lost;

    Ledger *ledger;
    bool ledger_complete; /* a new ledger knows nothing of running guests until it has met libvirt */
    ev_timer expiry_timer;
    ev_prepare ledger_watcher;

    VirtWorker *worker;
    LinkState link;
    bool link_failure_logged;
    uint64_t comparison_serial; /* that of the last sync of the comparison */
    bool comparison_failed;     /* a sync has failed since it began */
    bool pinging;
    uint64_t compared_usec; /* on CLOCK_BOOTTIME */
    ev_timer reconnect_timer;
    ev_io definition_watcher;
    ev_timer observation_timer;
    uint64_t observations_expired_usec; /* on CLOCK_BOOTTIME */
    TAILQ_HEAD(, Question) questions;   /* that QEMU has yet to answer */

    TAILQ_HEAD(, Operation) operations; /* oldest first */
    uint64_t last_serial;
    StringList unrenderable; /* definitions that libvirt gives back as they were, however they are rendered */
    TAILQ_HEAD(, Waiter) waiters;

    struct HookServer *hook_server;
    struct BusLink *bus_link;
    struct Authority *authority;
    struct Drain *drain;
    unsigned platform_calls; /* with libvirt now */
    unsigned evidence_calls; /* with the worker now */
    unsigned forecast_calls; /* likewise */
    uint64_t announced_sequence;
    struct {
        sd_bus_message *requests[RESERVE_BATCH_MAX];
        size_t count;
        ev_prepare watcher;
    } reserve_batch;

    bool ready;
    ev_timer ready_timer;
    ev_timer watchdog_timer;
    ev_signal signals[3];
    int state_lock_fd;
    int runtime_lock_fd;
} Manager;

int manager_new(const ManagerOptions *options, Manager **ret, Error *error);
void manager_free(Manager *manager);
DEFINE_CLEANUP(Manager *, manager_free)

/* Returns on SIGTERM or SIGINT, or fails if the ledger turns out damaged. Guests go on running. */
int manager_run(Manager *manager, Error *error);
void manager_notify_ready(Manager *manager);
int manager_reload_policy(Manager *manager, Error *error);

/* Judges a domain against what every other guest holds now. */
int manager_admit(Manager *manager, Domain *domain, AdmissionMode mode, Admission *ret, Error *error);

void manager_start_timer(Manager *manager, ev_timer *timer,
                         void (*callback)(struct ev_loop *, ev_timer *, int), void *data, double seconds);
