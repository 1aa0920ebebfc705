/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/host.h"

#include <inttypes.h>

#include "daemon/audit.h"
#include "daemon/log.h"
#include "daemon/reconcile.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/host/probe.h"
#include "policy/load.h"

/* The Secure Processor's answer to a command that it has switched off. */
#define FIRMWARE_UNSUPPORTED "fw_error=21 "

static int load_policy(Manager *manager, Error *error) {
    Policy policy = {0};

    int r = policy_load(manager->options.policy, &policy, error);
    if (r != 0)
        return r;
    policy_done(&manager->policy);
    manager->policy = policy;
    FOREACH_STRING (warning, &policy.warnings)
        log_warning("policy: %s", *warning);
    return 0;
}

static void take_facts(Manager *manager, const Probe *found) {
    FOREACH_STRING (warning, &found->warnings)
        log_warning("probe: %s", *warning);

    const char *cause = found->facts.why_no_mechanism[MECHANISM_VIRTUALIZATION];
    if (*cause && !streq(cause, manager->target.host.why_no_mechanism[MECHANISM_VIRTUALIZATION]))
        log_warning("this host offers no SEV virtualization: %s", cause);
    cause = found->facts.why_no_mechanism[MECHANISM_PASSTHROUGH];
    if (found->facts.stack == STACK_NSEV && *cause &&
        !streq(cause, manager->target.host.why_no_mechanism[MECHANISM_PASSTHROUGH]))
        log_warning("this host offers no SEV passthrough: %s", cause);
    manager->target.host = found->facts;
}

/* Before the loop runs. */
static int probe_first(Manager *manager, Error *error) {
    _cleanup_(probe_done) Probe found = {0};

    int r = host_probe(&(ProbeInputs){0}, &manager->target.settings, &found, error);
    if (r == 0)
        take_facts(manager, &found);
    return r;
}

int host_load(Manager *manager, Error *error) {
    const ManagerOptions *options = &manager->options;
    int result = settings_load(options->settings, &manager->target.settings, error);

    manager->target.rehearse = options->rehearse;
    manager->target.local = true;
    keep_first(&result, load_policy(manager, error));
    if (options->host_facts)
        keep_first(&result, host_facts_load(options->host_facts, &manager->target.host, error));
    else if (result == 0)
        result = probe_first(manager, error);
    if (options->rehearse)
        log_warning("rehearsing: no guest is encrypted");
    return result;
}

typedef struct Refresh {
    Manager *manager;
    void (*done)(Manager *manager, const Error *error, int result);

    Target earlier; /* a copy, as the worker may read nothing of the manager's */
    Probe found;
    Error error;
    int result;
} Refresh;

static void refresh_free(void *userdata) {
    Refresh *refresh = userdata;

    probe_done(&refresh->found);
    error_done(&refresh->error);
    free(refresh);
}

/* libvirt has no capabilities to give where it lacks KVM, which the probe finds out for itself. */
static void refresh_on_worker(VirtCall *call) {
    Refresh *refresh = call->userdata;
    ProbeInputs inputs = {
        .domcaps = call->reply, .libvirt_version = call->version, .earlier = &refresh->earlier.host};

    refresh->result = host_probe(&inputs, &refresh->earlier.settings, &refresh->found, &refresh->error);
}

static void on_refreshed(VirtCall *call) {
    Refresh *refresh = call->userdata;
    Manager *manager = refresh->manager;

    if (refresh->result == 0) {
        take_facts(manager, &refresh->found);

        Amounts totals = host_pool_totals(&manager->target.host, &manager->target.settings);
        refresh->result = ledger_set_totals(manager->ledger, &totals, &refresh->error);
    }
    refresh->done(manager, &refresh->error, refresh->result);
}

VirtCall *host_refresh_call_new(Manager *manager,
                                void (*done)(Manager *manager, const Error *error, int result)) {
    Refresh *refresh = malloc(sizeof(Refresh));
    VirtCall *call = refresh ? virt_call_new(VIRT_DESCRIBE, NULL, NULL, NULL) : NULL;

    if (!call) {
        free(refresh);
        return NULL;
    }
    *refresh = (Refresh){.manager = manager, .done = done, .earlier = manager->target};
    call->then = refresh_on_worker;
    call->done = on_refreshed;
    call->userdata = refresh;
    call->free_userdata = refresh_free;
    return call;
}

int host_reload_policy(Manager *manager, Error *error) {
    int r = load_policy(manager, error);

    if (r != 0) {
        _cleanup_free_ char *reasons = error_text(error, r, "; ");

        audit_host(manager, "policy-kept", "%s", reasons ? reasons : "");
        error_add(error, "nsevd keeps the policy that it had");
        return r;
    }
    memset(manager->target.withdrawn, 0, sizeof(manager->target.withdrawn));
    audit_host(manager, "policy-loaded", "%zu rule%s", manager->policy.n_rules,
               manager->policy.n_rules == 1 ? "" : "s");
    /* Each definition is judged again, so that one which is now refused says so. */
    reconcile_later(manager);
    return 0;
}

int host_set_cordon(Manager *manager, const char *reason, Error *error) {
    _cleanup_free_ char *copy = reason ? strdup(reason) : NULL;

    if (reason && !copy)
        return -ENOMEM;
    if (reason && (strlen(reason) > 200 || !text_is_printable(reason)))
        return refuse(error, REFUSAL_INVALID, "a reason is one line of 200 bytes at most; shorten it");
    if (streq_ptr(reason, manager->cordon))
        return 0;

    int r = ledger_begin(manager->ledger, error);
    if (r != 0)
        return r;
    r = ledger_set_note(manager->ledger, "cordon", reason, error);
    if (r == 0)
        r = trail_record(manager->ledger,
                         &(Event){.kind = reason ? "cordoned" : "uncordoned", .detail = reason}, error);
    r = ledger_end(manager->ledger, r, error);
    if (r == 0) {
        free(manager->cordon);
        manager->cordon = TAKE_PTR(copy);
    }
    return r;
}

/* Tenants who pin a TCB, or keep certificates, need to hear of a change. nsevd itself never makes one. */
static int note_tcb(Manager *manager, Error *error) {
    const HostTcb *tcb = &manager->target.host.tcb;
    _cleanup_free_ char *was = NULL, *is = NULL;

    if (!tcb->known)
        return 0;
    is = text_format("current %s, reported %s", tcb_format(&tcb->current).text,
                     tcb_format(&tcb->reported).text);

    int r = is ? ledger_get_note(manager->ledger, "tcb", &was, error) : -ENOMEM;
    if (r != 0 || streq_ptr(was, is))
        return r;
    if (was)
        audit_host(manager, "tcb-changed", "now %s; before, %s", is, was);
    return ledger_set_note(manager->ledger, "tcb", is, error);
}

void host_note_compared(Manager *manager) {
    _cleanup_(error_done) Error error = {0};

    int r = note_tcb(manager, &error);
    if (r != 0)
        log_result(LOG_WARNING, &error, r, "cannot note the TCB");

    manager->compared_usec = clock_usec(CLOCK_BOOTTIME);
    if (manager->ledger_complete)
        return;
    manager->ledger_complete = true;

    r = ledger_set_note(manager->ledger, "complete", "yes", &error);
    if (r != 0)
        log_result(LOG_WARNING, &error, r, "cannot note that the ledger is complete");
}

void host_note_launch_failure(Manager *manager, Choice choice, const Error *error) {
    if (!choice_equal(choice, (Choice){MECHANISM_VIRTUALIZATION, VARIANT_ES}))
        return;
    FOREACH_STRING (reason, &error->reasons)
        if (strstr(*reason, FIRMWARE_UNSUPPORTED) && !manager->target.withdrawn[VARIANT_ES]) {
            manager->target.withdrawn[VARIANT_ES] = true;
            audit_host(manager, "variant-withdrawn", "sev-es: %s", *reason);
            reconcile_later(manager); /* so that each ES definition says that it cannot start */
        }
}
