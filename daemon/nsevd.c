/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <fcntl.h>
#include <getopt.h>
#include <libxml/parser.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-id128.h>

#include "daemon/bus/connection.h"
#include "daemon/core/core.h"
#include "daemon/core/host.h"
#include "daemon/core/log.h"
#include "daemon/core/setup.h"
#include "daemon/hook/server.h"
#include "daemon/ledger/open.h"
#include "daemon/libvirt/worker.h"
#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"

/* nsevd reports readiness after this long even without libvirtd, which may be waiting for nsevd. */
#define READY_PATIENCE_SEC 10

typedef struct Service {
    Core core;
    Worker *worker;
    HookServer *hook_server;
    Bus *bus;
    int state_lock, runtime_lock;

    bool ready;
    LinkState notified;
    ev_prepare turn;
    ev_timer ready_timer, watchdog_timer;
    ev_signal signals[3];
} Service;

static int lock_directory(const char *path, int *ret_fd, Error *error) {
    int r = directory_ensure(path);
    if (r < 0)
        return fault(error, r, "cannot create %s", path);

    /* Lock a file that only nsevd can open. Otherwise any user could take the lock and block startup. */
    _cleanup_free_ char *lock = text_format("%s/nsevd.lock", path);
    if (!lock)
        return -ENOMEM;
    if ((*ret_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return fault(error, -errno, "cannot open %s", lock);
    if (flock(*ret_fd, LOCK_EX | LOCK_NB) < 0)
        return refuse(error, REFUSAL_BUSY, "another nsevd is using %s; stop it first", path);
    return 0;
}

static int service_open(Service *service, const char *libvirt_uri, Error *error) {
    char boot_id[SD_ID128_STRING_MAX];
    Core *core = &service->core;
    sd_id128_t boot;

    int r = sd_id128_get_boot(&boot);
    if (r < 0)
        return fault(error, r, "cannot read the boot ID");

    r = host_load(core, error);
    if (r == 0)
        r = lock_directory(core->options.state_dir, &service->state_lock, error);
    if (r == 0)
        r = lock_directory(NSEV_RUNTIME_DIR, &service->runtime_lock, error);
    if (r == 0 && (r = directory_ensure(NSEV_GUEST_RUNTIME_DIR)) < 0)
        return fault(error, r, "cannot create " NSEV_GUEST_RUNTIME_DIR);
    if (r == 0)
        r = core_open(core, sd_id128_to_string(boot, boot_id), error);
    if (r == 0)
        r = hook_server_new(core, &service->hook_server, error);
    if (r == 0)
        r = bus_new(core, &service->bus, error);
    if (r == 0)
        r = worker_new(core, libvirt_uri, &service->worker, error);
    return r != 0 ? r : core_start(core);
}

static void service_close(Service *service) {
    if (!worker_stop(service->worker)) {
        /* Skip the exit handlers, which would tear down libraries that the stuck thread is using. */
        log_warning("leaving a call to libvirt unanswered");
        ledger_free(service->core.ledger);
        _exit(EXIT_SUCCESS);
    }
    core_close(&service->core);
    hook_server_free(service->hook_server);
    bus_free(service->bus);
    closep(&service->state_lock);
    closep(&service->runtime_lock);
    ev_loop_destroy(service->core.loop);
}

static void notify(Service *service) {
    service->notified = service->core.link;
    sd_notifyf(false, "%sSTATUS=%s%s", service->ready ? "" : "READY=1\n",
               service->notified == LINK_UP ? "In step with libvirt" : "Waiting for libvirt",
               service->core.options.rehearse ? "; rehearsing, so no guest is encrypted" : "");
    if (!service->ready)
        log_info("ready");
    service->ready = true;
    ev_timer_stop(service->core.loop, &service->ready_timer);
}

DEFINE_TIMER_HANDLER(on_ready_timer) {
    notify(timer->data);
}

/* The watchdog shows only that the loop is running. A hung libvirt is no reason to restart nsevd. */
DEFINE_TIMER_HANDLER(on_watchdog_timer) {
    sd_notify(false, "WATCHDOG=1");
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, _unused_ int events) {
    _cleanup_(error_done) Error logged = {0};

    if (watcher->signum != SIGHUP)
        ev_break(loop, EVBREAK_ALL);
    else
        host_reload_policy(watcher->data, &logged);
}

static void on_turn_ended(struct ev_loop *loop, ev_prepare *watcher, _unused_ int events) {
    Service *service = watcher->data;
    Core *core = &service->core;

    core_end_turn(core);
    if (core->link != service->notified && (core->link == LINK_UP || core->link == LINK_DOWN))
        notify(service);
    bus_end_turn(service->bus);
    if (ledger_is_damaged(core->ledger))
        ev_break(loop, EVBREAK_ALL);
}

static void run_loop(Service *service) {
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP};
    struct ev_loop *loop = service->core.loop;
    uint64_t watchdog_usec;

    for (size_t i = 0; i < ELEMENTSOF(signals); i++) {
        ev_signal_init(&service->signals[i], on_signal, signals[i]);
        service->signals[i].data = &service->core;
        ev_signal_start(loop, &service->signals[i]);
    }
    ev_prepare_init(&service->turn, on_turn_ended);
    service->turn.data = service;
    ev_prepare_start(loop, &service->turn);
    if (sd_watchdog_enabled(false, &watchdog_usec) > 0) {
        ev_timer_init(&service->watchdog_timer, on_watchdog_timer, 0, (double)watchdog_usec / 3e6);
        ev_timer_start(loop, &service->watchdog_timer);
    }
    timer_start(loop, &service->ready_timer, on_ready_timer, service, READY_PATIENCE_SEC);

    ev_run(loop, 0);

    sd_notify(false, "STOPPING=1");
    for (size_t i = 0; i < ELEMENTSOF(signals); i++)
        ev_signal_stop(loop, &service->signals[i]);
}

/*
 * nsevd as a process: it puts the core together with the worker, the hook's socket and the bus, and runs
 * their loop. Returns on SIGTERM or SIGINT, or fails if the ledger turns out damaged. Guests go on running.
 */
static int service_run(const CoreOptions *options, const char *libvirt_uri, Error *error) {
    struct ev_loop *loop = ev_loop_new(EVFLAG_NOENV);

    if (!loop)
        return fault(error, -errno, "cannot make an event loop");

    _cleanup_(service_close) Service service = {
        .core = {loop, *options}, .state_lock = -1, .runtime_lock = -1, .notified = LINK_CONNECTING};
    int r = service_open(&service, libvirt_uri, error);
    if (r != 0)
        return r;
    run_loop(&service);
    if (ledger_is_damaged(service.core.ledger))
        return fault(error, -EUCLEAN, "the ledger is damaged, and the next start will set it aside");
    return 0;
}

static const char usage[] =
    "usage: nsevd [OPTION...]\n"
    "\n"
    "Admits, places and launches encrypted guests through libvirt.\n"
    "\n"
    "  --host-facts FILE  What this host offers, instead of probing it\n"
    "  --policy FILE      Instead of " NSEV_POLICY_PATH "\n"
    "  --settings FILE    Instead of " NSEV_SETTINGS_PATH "\n"
    "  --state-dir DIR    Where the ledger is kept, instead of " NSEV_STATE_DIR "\n"
    "  --connect URI      libvirt's address, instead of qemu:///system or xen:///system\n"
    "  --rehearse         Decide and launch as that host would, but with NO ENCRYPTION\n"
    "  --help             Show this help\n"
    "  --version          Show the version\n";

static int run(int argc, char *argv[], Error *error) {
    CoreOptions options = {.state_dir = NSEV_STATE_DIR, .runtime_dir = NSEV_RUNTIME_DIR};
    const char *uri = NULL;
    /* In the order of the options. */
    const char **values[] = {&options.host_facts, &options.policy, &options.settings, &options.state_dir,
                             &uri};
    static const struct option known[] = {
        {"host-facts", required_argument, NULL, 0},
        {"policy", required_argument, NULL, 0},
        {"settings", required_argument, NULL, 0},
        {"state-dir", required_argument, NULL, 0},
        {"connect", required_argument, NULL, 0},
        {"rehearse", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };

    for (int option, index = 0; (option = getopt_long(argc, argv, "h", known, &index)) != -1;) {
        if (option == '?')
            return refuse(error, REFUSAL_INVALID, "see 'nsevd --help'");
        if (option == 'h' || option == 'v')
            return fputs(option == 'h' ? usage : "nsevd " PACKAGE_VERSION "\n", stdout) < 0 ? -errno : 0;
        if (option == 0)
            *values[index] = optarg;
        options.rehearse |= option == 'r';
    }
    if (optind < argc)
        return refuse(error, REFUSAL_INVALID, "unexpected argument \"%s\"; see 'nsevd --help'", argv[optind]);
    if (options.rehearse && !options.host_facts)
        return refuse(error, REFUSAL_INVALID, "--rehearse needs a host to rehearse; add --host-facts FILE");

    umask(0077);
    signal(SIGPIPE, SIG_IGN);
    /* libvirt's threads use libxml2 too, and it must be set up before any of them starts. */
    xmlInitParser();
    return service_run(&options, uri, error);
}

int main(int argc, char *argv[]) {
    _cleanup_(error_done) Error error = {0};

    int r = run(argc, argv, &error);
    if (r != 0)
        log_result(LOG_ERR, &error, r, "giving up");
    return result_to_exit_code(r);
}
