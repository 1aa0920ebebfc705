/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/libvirt/worker.h"

#include <libvirt/virterror.h>
#include <signal.h>
#include <stdatomic.h>

#include "daemon/core/hooks.h"
#include "daemon/core/job-start.h"
#include "daemon/core/reconcile.h"
#include "daemon/libvirt/connection.h"
#include "daemon/libvirt/definition-watch.h"
#include "daemon/libvirt/failure.h"
#include "daemon/libvirt/verbs.h"

#define THREADS_PER_LANE_MAX 8
/* Leaves a thread for rendering definitions while many guests start. */
#define SLOW_CALLS_MAX 3
#define STOP_PATIENCE_SEC 2

static const size_t lane_threads[_LANE_MAX] = {
    [LANE_HYPERVISOR] = 4, /* libvirtd serves five calls per client at once, and keepalives need one */
    [LANE_HOOK] = 4,       [LANE_ROOT] = 1,   [LANE_USERS] = 1,
    [LANE_ACCOUNTS] = 1,   [LANE_REPORT] = 1, /* Linux makes one report at a time */
    [LANE_GUESTS] = 8,     [LANE_FILES] = 1,
};

typedef TAILQ_HEAD(CallQueue, Call) CallQueue;

typedef struct LaneState {
    Worker *worker;
    pthread_t threads[THREADS_PER_LANE_MAX];
    size_t n_threads;
    pthread_cond_t work_available;
    CallQueue waiting;
} LaneState;

struct Worker {
    Core *core;
    ev_async wakeup;
    ev_io definitions;
    Connection connection;
    pthread_t event_thread;
    bool has_event_thread;
    atomic_bool events_stopping;

    pthread_mutex_t lock; /* protects the members below */
    LaneState lanes[_LANE_MAX];
    CallQueue finished;
    unsigned slow_calls;
    bool stopping;
};

static void run_call(Worker *worker, Call *call) {
    if (call->verb == VERB_CONNECT) {
        call->result = connection_reopen(&worker->connection, &call->error);
    } else if (call->verb != VERB_NONE) {
        virConnectPtr handle = connection_borrow(&worker->connection);

        call->result = verb_run(call, handle, worker->connection.driver);
        if (handle)
            virConnectClose(handle);
    }
    if (call->work)
        call->work(call);
}

static bool is_slow(const Call *call) {
    return call->verb == VERB_START_PAUSED || call->verb == VERB_DESTROY;
}

static Call *take_call(LaneState *lane) {
    Call *call;

    TAILQ_FOREACH (call, &lane->waiting, link)
        if (!is_slow(call) || lane->worker->slow_calls < SLOW_CALLS_MAX) {
            TAILQ_REMOVE(&lane->waiting, call, link);
            lane->worker->slow_calls += is_slow(call);
            return call;
        }
    return NULL;
}

static void *call_thread(void *userdata) {
    LaneState *lane = userdata;
    Worker *worker = lane->worker;

    /* Other users' XML must not delay a hook. Even at nice 19, a thread keeps its CPU for a whole slice. */
    if (lane == &worker->lanes[LANE_USERS])
        pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){0});

    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        Call *call = take_call(lane);

        if (!call) {
            pthread_cond_wait(&lane->work_available, &worker->lock);
            continue;
        }
        pthread_mutex_unlock(&worker->lock);
        run_call(worker, call);
        pthread_mutex_lock(&worker->lock);

        worker->slow_calls -= is_slow(call);
        if (is_slow(call))
            pthread_cond_signal(&lane->work_available);
        TAILQ_INSERT_TAIL(&worker->finished, call, link);
        pthread_mutex_unlock(&worker->lock);
        ev_async_send(worker->core->loop, &worker->wakeup);
        pthread_mutex_lock(&worker->lock);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static void *event_thread(void *userdata) {
    Worker *worker = userdata;

    /* libvirtd sends an event just before its reply to a client. SCHED_BATCH lets that client run first. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    while (!worker->events_stopping)
        virEventRunDefaultImpl();
    return NULL;
}

static void tell_each(Core *core, const StringList *uuids, void (*tell)(Core *, const Uuid *)) {
    Uuid uuid;

    FOREACH_STRING (text, uuids)
        if (uuid_parse(*text, &uuid))
            tell(core, &uuid);
}

static void on_wakeup(_unused_ struct ev_loop *loop, ev_async *watcher, _unused_ int events) {
    CallQueue finished = TAILQ_HEAD_INITIALIZER(finished);
    Worker *worker = watcher->data;

    pthread_mutex_lock(&worker->lock);
    TAILQ_CONCAT(&finished, &worker->finished, link);
    pthread_mutex_unlock(&worker->lock);

    /* Handle reboots first. Otherwise the end of the old launch would free what the new one needs. */
    _cleanup_(announcements_done) Announcements news = connection_take_announcements(&worker->connection);
    tell_each(worker->core, &news.rebooted, job_relaunch);
    tell_each(worker->core, &news.reset, hook_reset);
    tell_each(worker->core, &news.changed, reconcile_domain_changed);
    for (Call *call = TAILQ_FIRST(&finished), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call->verb == VERB_CONNECT && call->result == 0)
            definition_watch_renew(&worker->definitions);
        call->done(call);
    }
    if (news.lost || news.changed.failed)
        reconcile_connection_lost(worker->core);
}

static void submit(void *userdata, Call *call) {
    Worker *worker = userdata;

    pthread_mutex_lock(&worker->lock);
    TAILQ_INSERT_TAIL(&worker->lanes[call->lane].waiting, call, link);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->lanes[call->lane].work_available);
}

/* Errors are reported through results, not printed by libvirt. */
static void ignore_error(_unused_ void *userdata, _unused_ virErrorPtr error) {
}

static int start_threads(Worker *worker) {
    sigset_t all, before;

    /* Block signals in the new threads, so that only the loop's thread receives them. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int r = -pthread_create(&worker->event_thread, NULL, event_thread, worker);
    worker->has_event_thread = r == 0;
    for (Lane i = 0; i < _LANE_MAX; i++) {
        LaneState *lane = &worker->lanes[i];

        *lane = (LaneState){worker, .work_available = PTHREAD_COND_INITIALIZER,
                            .waiting = TAILQ_HEAD_INITIALIZER(lane->waiting)};
        while (r == 0 && lane->n_threads < lane_threads[i]) {
            r = -pthread_create(&lane->threads[lane->n_threads], NULL, call_thread, lane);
            lane->n_threads += r == 0;
        }
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return r;
}

int worker_new(Core *core, const char *uri, Worker **ret, Error *error) {
    const Hypervisor *hypervisor = target_hypervisor(core->target);

    virSetErrorFunc(NULL, ignore_error);
    if (virInitialize() < 0 || virEventRegisterDefaultImpl() < 0)
        return virt_failure(NULL, error);

    Worker *worker = malloc(sizeof(Worker));
    if (!worker)
        return -ENOMEM;
    *worker = (Worker){
        .core = core,
        .connection = {uri ? uri : hypervisor->driver->uri, hypervisor->driver, core->loop, &worker->wakeup,
                       .lock = PTHREAD_MUTEX_INITIALIZER},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .finished = TAILQ_HEAD_INITIALIZER(worker->finished),
    };
    ev_async_init(&worker->wakeup, on_wakeup);
    ev_set_priority(&worker->wakeup, EV_MAXPRI);
    worker->wakeup.data = worker;
    ev_async_start(core->loop, &worker->wakeup);
    core->submit = submit;
    core->worker = *ret = worker;

    int r = start_threads(worker);
    return r < 0 ? fault(error, r, "cannot start the worker's threads")
                 : definition_watch_start(core, &worker->definitions, error);
}

static void on_stop_timer(int timer, _unused_ void *userdata) {
    virEventRemoveTimeout(timer);
}

/* Shutdown runs on its own thread, which can be abandoned, because even closing a connection can block. */
static void *closing_thread(void *userdata) {
    Worker *worker = userdata;

    for (LaneState *lane = worker->lanes; lane < worker->lanes + _LANE_MAX; lane++) {
        pthread_cond_broadcast(&lane->work_available);
        for (size_t i = 0; i < lane->n_threads; i++)
            pthread_join(lane->threads[i], NULL);
    }
    connection_close(&worker->connection);
    worker->events_stopping = true;
    virEventAddTimeout(0, on_stop_timer, NULL, NULL);
    if (worker->has_event_thread)
        pthread_join(worker->event_thread, NULL);
    return NULL;
}

bool worker_stop(Worker *worker) {
    struct timespec deadline;
    pthread_t closer;

    if (!worker)
        return true;
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_mutex_unlock(&worker->lock);

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += STOP_PATIENCE_SEC;
    if (pthread_create(&closer, NULL, closing_thread, worker) != 0 ||
        pthread_timedjoin_np(closer, NULL, &deadline) != 0)
        return false;

    definition_watch_stop(worker->core, &worker->definitions);
    ev_async_stop(worker->core->loop, &worker->wakeup);
    announcements_done(&worker->connection.announcements);
    free(worker);
    return true;
}
