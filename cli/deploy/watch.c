/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/deploy/watch.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cli/common/client.h"
#include "cli/common/output.h"
#include "cli/deploy/unlocking.h"
#include "lib/base/clock.h"

#define RESCAN_SEC 5
#define RETRY_SEC 10
/* A connection can die without a word, so it is used at least this often. */
#define QUIET_SEC 60

typedef struct Watch {
    const char *name;
    bool connected;
    uint64_t decided;    /* the launch that needs nothing more, or 0 */
    json_t *decided_for; /* the record that it was held to */
    char *trouble;       /* the last that was logged */
} Watch;

static int connect_anew(Watch *watch, Error *error) {
    client_disconnect();

    int r = client_subscribe_events(error);
    watch->connected = r == 0;
    return r;
}

/* The record is read at each turn, so that an image that was replaced gets no key. */
static int take_turn(Watch *watch, Error *error) {
    _cleanup_(deployment_done) Deployment deployment = NO_DEPLOYMENT;
    _cleanup_json_ json_t *guest = NULL, *result = NULL;

    int r = deployment_open(watch->name, false, &deployment, error);
    if (r == REFUSAL_NOT_FOUND || (r == 0 && !json_object_get(deployment.record, "xml")))
        _exit(EXIT_SUCCESS);
    if (r != 0 || (r = unlocking_prepare(&deployment, error)) != 0)
        return r;

    bool changed = !json_equal(deployment.record, watch->decided_for);
    if (changed || !watch->connected)
        r = connect_anew(watch, error);
    if (r != 0 || (r = unlocking_show(&deployment, &guest, error)) != 0)
        return r;

    uint64_t launch = member_is(guest, "state", "running") ? member_number(guest, "launches") : 0;
    if (launch != 0 && (changed || launch != watch->decided)) {
        _cleanup_(error_done) Error logged = {0};

        /* A launch that has failed a check is not asked again. Anything else, such as a key service, may
         * mend. */
        r = unlock_guest(&deployment, guest, &result, &logged);
        if (r != 0 && r != REFUSAL_UNVERIFIED)
            return r;
    }
    watch->decided = launch;
    json_decref(watch->decided_for);
    watch->decided_for = json_incref(deployment.record);
    return 0;
}

static _Noreturn void watch_one(const char *name) {
    for (Watch watch = {.name = name};;) {
        _cleanup_(error_done) Error error = {0};

        int r = take_turn(&watch, &error);
        if (r == 0)
            r = client_wait_for_event(QUIET_SEC * USEC_PER_SEC, &error);

        char *trouble = error.reasons.count > 0 ? error_text(&error, r, "; ") : NULL;
        if (trouble && !streq_ptr(trouble, watch.trouble))
            print_line(stderr, STYLE_WARNING, "%s: will keep trying: %s", name, trouble);
        free(watch.trouble);
        watch.trouble = trouble;

        /* A host that was restarted may count its launches anew. */
        if (r != 0) {
            watch.connected = false;
            watch.decided = 0;
        }
        sleep(r != 0 ? RETRY_SEC : 1);
    }
}

/* Each has a process of its own, so that a host that hangs holds up no other guest. */
static int start_watcher(const char *name, json_t *running, Error *error) {
    pid_t parent = getpid(), pid = fork();

    if (pid < 0)
        return fault(error, -errno, "cannot start a process for %s", name);
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent)
            _exit(EXIT_FAILURE);
        watch_one(name);
    }
    print_line(stderr, STYLE_PLAIN, "%s: watching for new launches", name);
    return json_object_set_new(running, name, json_integer(pid)) < 0 ? -ENOMEM : 0;
}

int watch_deployments(const char *only, Error *error) {
    _cleanup_json_ json_t *running = json_object();

    for (;; sleep(RESCAN_SEC)) {
        _cleanup_(string_list_done) StringList names = {0};
        const char *name;
        json_t *pid;
        void *next;

        json_object_foreach_safe(running, next, name,
                                 pid) if (waitpid((pid_t)json_integer_value(pid), NULL, WNOHANG) != 0)
            json_object_del(running, name);

        int r = deployment_list(&names, error);
        FOREACH_STRING (found, &names)
            if (r == 0 && !json_object_get(running, *found) && (!only || streq(only, *found)))
                r = start_watcher(*found, running, error);
        if (r != 0)
            return r;
    }
}
