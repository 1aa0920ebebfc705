/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/manager.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-id128.h>

#include "daemon/audit.h"
#include "daemon/bus/link.h"
#include "daemon/bus/methods.h"
#include "daemon/definition-watch.h"
#include "daemon/hook-server.h"
#include "daemon/host.h"
#include "daemon/intake.h"
#include "daemon/launch.h"
#include "daemon/log.h"
#include "daemon/observe.h"
#include "daemon/operation.h"
#include "daemon/reconcile.h"
#include "daemon/reservation.h"
#include "lib/base/file.h"
#include "lib/base/hook-protocol.h"
#include "lib/base/text.h"

/* libvirtd may be ordered after nsevd, so readiness cannot wait for it for long. */
#define READY_PATIENCE_SEC 10

void manager_start_timer(Manager *manager, ev_timer *timer,
                         void (*callback)(struct ev_loop *, ev_timer *, int), void *data, double seconds) {
    ev_timer_stop(manager->loop, timer);
    ev_timer_init(timer, callback, seconds, 0);
    timer->data = data;
    ev_timer_start(manager->loop, timer);
}

static int lock_directory(const char *path, int *ret_fd, Error *error) {
    int r = directory_ensure(path);
    if (r < 0)
        return fault(error, r, "cannot create %s", path);

    /* A file that only we can open, or any user could keep nsevd from starting. */
    _cleanup_free_ char *lock = text_format("%s/nsevd.lock", path);
    if (!lock)
        return -ENOMEM;
    if ((*ret_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return fault(error, -errno, "cannot open %s", lock);
    if (flock(*ret_fd, LOCK_EX | LOCK_NB) < 0)
        return refuse(error, REFUSAL_BUSY, "another nsevd is using %s; stop it first", path);
    return 0;
}

static int prepare_runtime_directory(Manager *manager, Error *error) {
    char timeout[32];

    int r = lock_directory(NSEV_RUNTIME_DIR, &manager->runtime_lock_fd, error);
    if (r != 0)
        return r;

    snprintf(timeout, sizeof(timeout), "%" PRIu64 "\n", manager->target.settings.hook_timeout_ms);
    r = directory_ensure(NSEV_GUEST_RUNTIME_DIR);
    if (r == 0)
        r = file_replace(HOOK_TIMEOUT_PATH, timeout);
    return r < 0 ? fault(error, r, "cannot write to " NSEV_RUNTIME_DIR) : 0;
}

/* The first comparison with libvirt rebuilds the claims. Until then, nothing is admitted. */
static int replace_damaged_ledger(Manager *manager, const char *path, const LedgerHost *host, Error *error) {
    _cleanup_free_ char *aside = NULL;

    log_result(LOG_ERR, error, -EUCLEAN, "%s", path);
    error_done(error);

    int r = ledger_set_aside(path, "damaged", &aside, error);
    if (r == 0)
        r = ledger_open(path, host, &manager->ledger, error);
    if (r == 0)
        audit_host(manager, "ledger-replaced", "the damaged one is %s; reservations and any cordon are lost",
                   aside);
    return r;
}

/* Likewise. With no backup to go back to, the refusal stands. */
static int roll_ledger_back(Manager *manager, const char *path, const LedgerHost *host, Error *error) {
    _cleanup_free_ char *aside = NULL;

    int r = ledger_roll_back(path, host->rehearse, &aside, error);
    if (r != 0 || !aside)
        return r != 0 ? r : REFUSAL_CONFLICT;
    error_done(error);

    r = ledger_open(path, host, &manager->ledger, error);
    if (r == 0)
        audit_host(
            manager, "ledger-rolled-back",
            "the later release's is %s; reservations are lost, and the cordon is as before the upgrade",
            aside);
    return r;
}

static int read_notes(Manager *manager, Error *error) {
    _cleanup_free_ char *complete = NULL;
    uint64_t first;

    int r = ledger_get_note(manager->ledger, "cordon", &manager->cordon, error);
    if (r == 0)
        r = ledger_get_note(manager->ledger, "complete", &complete, error);
    manager->ledger_complete = complete != NULL;
    return r != 0 ? r : trail_bounds(manager->ledger, &first, &manager->announced_sequence, error);
}

static int open_ledger(Manager *manager, const char *state_dir, Error *error) {
    _cleanup_free_ char *path = text_format("%s/ledger.db", state_dir);
    char boot_id[SD_ID128_STRING_MAX];
    sd_id128_t boot;

    int r = path ? lock_directory(state_dir, &manager->state_lock_fd, error) : -ENOMEM;
    if (r != 0)
        return r;
    if ((r = sd_id128_get_boot(&boot)) < 0)
        return fault(error, r, "cannot read the boot ID");

    LedgerHost host = {
        .rehearse = manager->target.rehearse,
        .boot_id = sd_id128_to_string(boot, boot_id),
        .totals = host_pool_totals(&manager->target.host, &manager->target.settings),
        .events_kept = manager->target.settings.limits.events,
    };
    r = ledger_open(path, &host, &manager->ledger, error);
    if (r == REFUSAL_CONFLICT)
        r = roll_ledger_back(manager, path, &host, error);
    if (r == -EUCLEAN)
        r = replace_damaged_ledger(manager, path, &host, error);
    return r != 0 ? r : read_notes(manager, error);
}

int manager_new(const ManagerOptions *options, Manager **ret, Error *error) {
    _cleanup_(manager_freep) Manager *manager = calloc(1, sizeof(Manager));

    if (!manager)
        return -ENOMEM;
    manager->state_lock_fd = manager->runtime_lock_fd = -1;
    TAILQ_INIT(&manager->operations);
    TAILQ_INIT(&manager->waiters);
    TAILQ_INIT(&manager->questions);
    if (!(manager->loop = ev_loop_new(EVFLAG_NOENV)))
        return fault(error, -errno, "cannot make an event loop");

    manager->options = *options;

    int r = host_load(manager, error);
    if (r == 0)
        r = open_ledger(manager, options->state_dir, error);
    if (r == 0)
        r = prepare_runtime_directory(manager, error);
    if (r == 0)
        r = intake_publish_defaults(manager, error);
    if (r == 0)
        r = hook_server_new(manager, &manager->hook_server, error);
    if (r == 0)
        r = bus_link_new(manager, &manager->bus_link, error);
    if (r == 0)
        r = definition_watch_start(manager, error);
    if (r == 0)
        r = reconcile_start(manager, options->libvirt_uri, error);
    if (r == 0)
        *ret = TAKE_PTR(manager);
    return r;
}

void manager_free(Manager *manager) {
    if (!manager)
        return;

    hook_server_free(manager->hook_server);
    definition_watch_stop(manager);
    bool worker_stopped = virt_worker_stop(manager->worker);
    reconcile_drop_waiters(manager);
    bus_drop_reservations(manager);
    bus_drop_drain(manager);
    operation_drop_all(manager);
    observe_drop_questions(manager);
    bus_link_free(manager->bus_link);
    ledger_free(manager->ledger);
    if (!worker_stopped) {
        /* Exit handlers would pull the libraries from under the thread. */
        log_warning("leaving a call to libvirt unanswered");
        _exit(EXIT_SUCCESS);
    }

    policy_done(&manager->policy);
    free(manager->cordon);
    string_list_done(&manager->unrenderable);
    closep(&manager->state_lock_fd);
    closep(&manager->runtime_lock_fd);
    if (manager->loop)
        ev_loop_destroy(manager->loop);
    free(manager);
}

void manager_notify_ready(Manager *manager) {
    sd_notifyf(false, "%sSTATUS=%s%s", manager->ready ? "" : "READY=1\n",
               manager->link == LINK_UP ? "In step with libvirt" : "Waiting for libvirt",
               manager->target.rehearse ? "; rehearsing, so no guest is encrypted" : "");
    if (!manager->ready)
        log_info("ready");
    manager->ready = true;
    ev_timer_stop(manager->loop, &manager->ready_timer);
}

static void on_ready_timer(_unused_ struct ev_loop *loop, ev_timer *timer, _unused_ int events) {
    manager_notify_ready(timer->data);
}

/* The watchdog vouches for the loop alone. A hung libvirt is no reason to restart nsevd. */
static void on_watchdog_timer(_unused_ struct ev_loop *loop, _unused_ ev_timer *timer, _unused_ int events) {
    sd_notify(false, "WATCHDOG=1");
}

int manager_reload_policy(Manager *manager, Error *error) {
    int r = host_reload_policy(manager, error);

    if (r == 0 && (r = intake_publish_defaults(manager, error)) != 0)
        log_result(LOG_ERR, error, r, "the policy's default requests may not be in force");
    return r;
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, _unused_ int events) {
    _cleanup_(error_done) Error logged = {0};

    if (watcher->signum != SIGHUP)
        ev_break(loop, EVBREAK_ALL);
    else
        manager_reload_policy(watcher->data, &logged);
}

static void check_ledger(struct ev_loop *loop, ev_prepare *watcher, _unused_ int events) {
    if (ledger_is_damaged(((Manager *)watcher->data)->ledger))
        ev_break(loop, EVBREAK_ALL);
}

int manager_run(Manager *manager, Error *error) {
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP};
    uint64_t watchdog_usec;

    for (size_t i = 0; i < ELEMENTSOF(signals); i++) {
        ev_signal_init(&manager->signals[i], on_signal, signals[i]);
        manager->signals[i].data = manager;
        ev_signal_start(manager->loop, &manager->signals[i]);
    }
    ev_prepare_init(&manager->ledger_watcher, check_ledger);
    manager->ledger_watcher.data = manager;
    ev_prepare_start(manager->loop, &manager->ledger_watcher);
    reservation_expire(manager);
    observe_start_timer(manager);
    if (sd_watchdog_enabled(false, &watchdog_usec) > 0) {
        ev_timer_init(&manager->watchdog_timer, on_watchdog_timer, 0, (double)watchdog_usec / 3e6);
        ev_timer_start(manager->loop, &manager->watchdog_timer);
    }
    manager_start_timer(manager, &manager->ready_timer, on_ready_timer, manager, READY_PATIENCE_SEC);

    ev_run(manager->loop, 0);

    sd_notify(false, "STOPPING=1");
    for (size_t i = 0; i < ELEMENTSOF(signals); i++)
        ev_signal_stop(manager->loop, &manager->signals[i]);
    if (ledger_is_damaged(manager->ledger))
        return fault(error, -EUCLEAN, "the ledger is damaged, and the next start will set it aside");
    return 0;
}

static int judge(Manager *manager, Domain *domain, AdmissionMode mode, Admission *ret, Error *error) {
    _cleanup_(usage_done) Usage usage = {.cordon = manager->cordon};

    int r = ledger_read_usage(manager->ledger, &domain->uuid, domain->request.tenant, &usage, error);
    return r != 0 ? r : admission_run(&manager->policy, &manager->target, &usage, domain, mode, ret);
}

int manager_admit(Manager *manager, Domain *domain, AdmissionMode mode, Admission *ret, Error *error) {
    bool now = admission_is_for_now(mode);

    if (now && !manager->ledger_complete)
        return refuse(error, REFUSAL_BUSY,
                      "nsevd has a new ledger, and must learn from libvirt what is running first; try again");

    /* In "virsh destroy a; virsh start b" on a full host, b's hook cannot wait for libvirt's word on a. */
    int r = judge(manager, domain, mode, ret, error);
    if (r != 0 || !now || ret->verdict.refusal == 0 || !ret->verdict.temporary ||
        !launch_believe_releases(manager, NULL))
        return r;
    admission_done(ret);
    return judge(manager, domain, mode, ret, error);
}
