/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/virt/worker.h"

#include <libvirt/libvirt-qemu.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "daemon/virt/attestation.h"
#include "daemon/virt/l1-report.h"

/* libvirtd serves five requests of a client at a time, and keepalives need one of those. */
#define CALL_THREADS 4
/* Leaves a thread for rendering definitions while many guests start. */
#define SLOW_CALLS_MAX (CALL_THREADS - 1)

#define KEEPALIVE_INTERVAL_SEC 5
#define KEEPALIVE_MISSES 6
#define STOP_PATIENCE_SEC 2

typedef TAILQ_HEAD(CallQueue, VirtCall) CallQueue;

struct VirtWorker {
    struct ev_loop *loop;
    ev_async wakeup;
    const char *uri;
    VirtListener listener;

    pthread_t call_threads[CALL_THREADS];
    size_t n_call_threads;
    pthread_t event_thread;
    bool has_event_thread;
    atomic_bool events_stopping;

    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t work_available;
    CallQueue waiting;
    CallQueue finished;
    unsigned slow_calls;
    bool reporting;      /* Linux makes one report at a time, so a second thread would only wait */
    StringList changed;  /* UUIDs */
    StringList rebooted; /* UUIDs */
    StringList reset;    /* UUIDs */
    bool lost;
    bool stopping;
    virConnectPtr connection;
    int callback_ids[4];
    int monitor_callback_id;
};

static void note(VirtWorker *worker, StringList *uuids, virDomainPtr domain) {
    char uuid[VIR_UUID_STRING_BUFLEN];

    if (virDomainGetUUIDString(domain, uuid) < 0)
        return;
    pthread_mutex_lock(&worker->lock);
    if (!string_list_contains(uuids, uuid))
        string_list_add(uuids, uuid);
    pthread_mutex_unlock(&worker->lock);
    ev_async_send(worker->loop, &worker->wakeup);
}

static void note_change(VirtWorker *worker, virDomainPtr domain) {
    note(worker, &worker->changed, domain);
}

static void on_device(_unused_ virConnectPtr connection, virDomainPtr domain, _unused_ const char *alias,
                      void *worker) {
    note_change(worker, domain);
}

/* libvirt's own events do not tell a reboot that ends QEMU from a power-off. */
static void on_qemu_event(_unused_ virConnectPtr connection, virDomainPtr domain, const char *event,
                          _unused_ long long seconds, _unused_ unsigned micros, const char *details,
                          void *userdata) {
    VirtWorker *worker = userdata;

    if (streq(event, "RESET"))
        note(worker, &worker->reset, domain);
    else if (details && (strstr(details, "\"guest-reset\"") || strstr(details, "\"host-qmp-system-reset\"")))
        note(worker, &worker->rebooted, domain);
}

static int on_lifecycle(_unused_ virConnectPtr connection, virDomainPtr domain, _unused_ int event,
                        _unused_ int detail, void *worker) {
    note_change(worker, domain);
    return 0;
}

static void on_metadata(_unused_ virConnectPtr connection, virDomainPtr domain, _unused_ int type,
                        _unused_ const char *uri, void *worker) {
    note_change(worker, domain);
}

static void on_close(virConnectPtr connection, _unused_ int reason, void *userdata) {
    VirtWorker *worker = userdata;

    pthread_mutex_lock(&worker->lock);
    worker->lost |= connection == worker->connection;
    pthread_mutex_unlock(&worker->lock);
    ev_async_send(worker->loop, &worker->wakeup);
}

/* Only one thread at a time connects or disconnects. */
static void disconnect(VirtWorker *worker) {
    pthread_mutex_lock(&worker->lock);
    virConnectPtr connection = TAKE_PTR(worker->connection);
    pthread_mutex_unlock(&worker->lock);

    if (!connection)
        return;
    for (size_t i = 0; i < ELEMENTSOF(worker->callback_ids); i++)
        if (worker->callback_ids[i] >= 0)
            virConnectDomainEventDeregisterAny(connection, worker->callback_ids[i]);
    if (worker->monitor_callback_id >= 0)
        virConnectDomainQemuMonitorEventDeregister(connection, worker->monitor_callback_id);
    virConnectUnregisterCloseCallback(connection, on_close);
    virConnectClose(connection);
}

static bool register_events(VirtWorker *worker, virConnectPtr connection) {
    const struct {
        int id;
        virConnectDomainEventGenericCallback callback;
    } events[ELEMENTSOF(worker->callback_ids)] = {
        {VIR_DOMAIN_EVENT_ID_LIFECYCLE, VIR_DOMAIN_EVENT_CALLBACK(on_lifecycle)},
        {VIR_DOMAIN_EVENT_ID_METADATA_CHANGE, VIR_DOMAIN_EVENT_CALLBACK(on_metadata)},
        {VIR_DOMAIN_EVENT_ID_DEVICE_ADDED, VIR_DOMAIN_EVENT_CALLBACK(on_device)},
        {VIR_DOMAIN_EVENT_ID_DEVICE_REMOVED, VIR_DOMAIN_EVENT_CALLBACK(on_device)},
    };

    worker->monitor_callback_id = virConnectDomainQemuMonitorEventRegister(
        connection, NULL, "^(SHUTDOWN|RESET)$", on_qemu_event, worker, NULL,
        VIR_CONNECT_DOMAIN_QEMU_MONITOR_EVENT_REGISTER_REGEX);

    bool registered = worker->monitor_callback_id >= 0;
    for (size_t i = 0; i < ELEMENTSOF(events); i++) {
        worker->callback_ids[i] = registered
                                      ? virConnectDomainEventRegisterAny(connection, NULL, events[i].id,
                                                                         events[i].callback, worker, NULL)
                                      : -1;
        registered = worker->callback_ids[i] >= 0;
    }
    return registered;
}

static int reconnect(VirtWorker *worker, Error *error) {
    disconnect(worker);

    virConnectPtr connection = virConnectOpen(worker->uri);
    if (!connection)
        return virt_failure(NULL, error);
    pthread_mutex_lock(&worker->lock);
    worker->connection = connection;
    pthread_mutex_unlock(&worker->lock);

    if (!register_events(worker, connection) ||
        virConnectRegisterCloseCallback(connection, on_close, worker, NULL) < 0 ||
        virConnectSetKeepAlive(connection, KEEPALIVE_INTERVAL_SEC, KEEPALIVE_MISSES) < 0) {
        int r = virt_failure(NULL, error);

        disconnect(worker);
        return r;
    }
    return 0;
}

static void run_call(VirtWorker *worker, VirtCall *call) {
    if (call->verb == VIRT_CONNECT) {
        call->result = reconnect(worker, &call->error);
        return;
    }
    if (call->verb == VIRT_L1_REPORT || call->verb == VIRT_READ_FILES) {
        call->result = call->verb == VIRT_L1_REPORT ? virt_get_l1_report(call) : virt_read_files(call);
        return;
    }

    pthread_mutex_lock(&worker->lock);
    virConnectPtr connection = worker->connection;
    if (connection)
        virConnectRef(connection); /* only counts */
    pthread_mutex_unlock(&worker->lock);

    virt_call_run(call, connection);
    if (connection)
        virConnectClose(connection);
    if (call->then)
        call->then(call);
}

static bool is_slow(const VirtCall *call) {
    return call->verb == VIRT_START_PAUSED || call->verb == VIRT_DESTROY || call->verb == VIRT_L1_REPORT;
}

static bool may_begin(const VirtWorker *worker, const VirtCall *call) {
    if (call->verb == VIRT_L1_REPORT && worker->reporting)
        return false;
    return !is_slow(call) || worker->slow_calls < SLOW_CALLS_MAX;
}

static VirtCall *take_call(VirtWorker *worker) {
    VirtCall *call;

    TAILQ_FOREACH (call, &worker->waiting, link)
        if (may_begin(worker, call)) {
            TAILQ_REMOVE(&worker->waiting, call, link);
            worker->slow_calls += is_slow(call);
            worker->reporting |= call->verb == VIRT_L1_REPORT;
            return call;
        }
    return NULL;
}

static void *call_thread(void *userdata) {
    VirtWorker *worker = userdata;

    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        VirtCall *call = take_call(worker);

        if (!call) {
            pthread_cond_wait(&worker->work_available, &worker->lock);
            continue;
        }
        pthread_mutex_unlock(&worker->lock);
        run_call(worker, call);
        pthread_mutex_lock(&worker->lock);

        worker->slow_calls -= is_slow(call);
        worker->reporting &= call->verb != VIRT_L1_REPORT;
        TAILQ_INSERT_TAIL(&worker->finished, call, link);
        pthread_cond_broadcast(&worker->work_available);
        ev_async_send(worker->loop, &worker->wakeup);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static void *event_thread(void *userdata) {
    VirtWorker *worker = userdata;

    while (!worker->events_stopping)
        virEventRunDefaultImpl();
    return NULL;
}

static void tell_each(VirtWorker *worker, const StringList *uuids, void (*tell)(void *, const Uuid *)) {
    FOREACH_STRING (text, uuids) {
        Uuid uuid;

        if (uuid_parse(*text, &uuid))
            tell(worker->listener.userdata, &uuid);
    }
}

static void on_wakeup(_unused_ struct ev_loop *loop, ev_async *watcher, _unused_ int events) {
    VirtWorker *worker = watcher->data;
    CallQueue finished = TAILQ_HEAD_INITIALIZER(finished);

    pthread_mutex_lock(&worker->lock);
    _cleanup_(string_list_done) StringList changed = worker->changed;
    _cleanup_(string_list_done) StringList rebooted = worker->rebooted;
    _cleanup_(string_list_done) StringList reset = worker->reset;
    bool lost = worker->lost || changed.failed;
    TAILQ_CONCAT(&finished, &worker->finished, link);
    worker->changed = worker->rebooted = worker->reset = (StringList){0};
    worker->lost = false;
    pthread_mutex_unlock(&worker->lock);

    /* Reboots first, or the end of the launch would free what the next one needs. */
    tell_each(worker, &rebooted, worker->listener.guest_rebooted);
    tell_each(worker, &reset, worker->listener.guest_reset);
    tell_each(worker, &changed, worker->listener.domain_changed);
    for (VirtCall *call = TAILQ_FIRST(&finished), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        call->done(call);
        virt_call_free(call);
    }
    if (lost)
        worker->listener.connection_lost(worker->listener.userdata);
}

void virt_worker_submit(VirtWorker *worker, VirtCall *call) {
    pthread_mutex_lock(&worker->lock);
    TAILQ_INSERT_TAIL(&worker->waiting, call, link);
    pthread_cond_signal(&worker->work_available);
    pthread_mutex_unlock(&worker->lock);
}

/* Errors are reported through results, not printed by libvirt. */
static void ignore_error(_unused_ void *userdata, _unused_ virErrorPtr error) {
}

static int start_threads(VirtWorker *worker) {
    sigset_t all, before;

    /* Signals are the loop's. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int r = -pthread_create(&worker->event_thread, NULL, event_thread, worker);
    worker->has_event_thread = r == 0;
    while (r == 0 && worker->n_call_threads < CALL_THREADS) {
        r = -pthread_create(&worker->call_threads[worker->n_call_threads], NULL, call_thread, worker);
        worker->n_call_threads += r == 0;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return r;
}

int virt_worker_new(struct ev_loop *loop, const char *uri, VirtListener listener, VirtWorker **ret,
                    Error *error) {
    virSetErrorFunc(NULL, ignore_error);
    if (virInitialize() < 0 || virEventRegisterDefaultImpl() < 0)
        return virt_failure(NULL, error);

    VirtWorker *worker = malloc(sizeof(VirtWorker));
    if (!worker)
        return -ENOMEM;
    *worker = (VirtWorker){
        .loop = loop,
        .uri = uri,
        .listener = listener,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work_available = PTHREAD_COND_INITIALIZER,
        .waiting = TAILQ_HEAD_INITIALIZER(worker->waiting),
        .finished = TAILQ_HEAD_INITIALIZER(worker->finished),
    };
    ev_async_init(&worker->wakeup, on_wakeup);
    ev_set_priority(&worker->wakeup, EV_MAXPRI);
    worker->wakeup.data = worker;
    ev_async_start(loop, &worker->wakeup);
    *ret = worker;

    int r = start_threads(worker);
    return r < 0 ? fault(error, r, "cannot start the libvirt worker") : 0;
}

static void on_stop_timer(int timer, _unused_ void *userdata) {
    virEventRemoveTimeout(timer);
}

/* Even closing a connection can block, so it too gets a thread that may be left behind. */
static void *closing_thread(void *userdata) {
    VirtWorker *worker = userdata;

    for (size_t i = 0; i < worker->n_call_threads; i++)
        pthread_join(worker->call_threads[i], NULL);
    disconnect(worker);
    worker->events_stopping = true;
    virEventAddTimeout(0, on_stop_timer, NULL, NULL);
    if (worker->has_event_thread)
        pthread_join(worker->event_thread, NULL);
    return NULL;
}

bool virt_worker_stop(VirtWorker *worker) {
    struct timespec deadline;
    pthread_t closer;

    if (!worker)
        return true;
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_broadcast(&worker->work_available);
    pthread_mutex_unlock(&worker->lock);

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += STOP_PATIENCE_SEC;
    if (pthread_create(&closer, NULL, closing_thread, worker) != 0 ||
        pthread_timedjoin_np(closer, NULL, &deadline) != 0)
        return false;

    TAILQ_CONCAT(&worker->finished, &worker->waiting, link);
    for (VirtCall *call = TAILQ_FIRST(&worker->finished), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        virt_call_free(call);
    }
    ev_async_stop(worker->loop, &worker->wakeup);
    string_list_done(&worker->changed);
    string_list_done(&worker->rebooted);
    string_list_done(&worker->reset);
    free(worker);
    return true;
}
