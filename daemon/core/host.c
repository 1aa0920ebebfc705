/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/host.h"

#include "daemon/core/event-log.h"
#include "daemon/core/log.h"
#include "daemon/core/runtime-files.h"
#include "daemon/ledger/drained.h"
#include "lib/backend/table.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/hook-protocol.h"
#include "lib/base/pattern.h"
#include "lib/base/text.h"
#include "policy/rules.h"

/* The Secure Processor's answer to a command that it has switched off. */
#define FIRMWARE_UNSUPPORTED "fw_error=21 "
#define CORDON_FILE "cordon"
#define CORDON_REASON_MAX 200

/* A replaced Target is never freed, because a worker may still be reading it. Changes are rare. */
typedef struct KeptTarget {
    Target target;
    struct KeptTarget *earlier;
} KeptTarget;

static int replace_target(Core *core, const Target *target) {
    if (core->target && memcmp((const void *)core->target, (const void *)target, sizeof(Target)) == 0)
        return 0;

    KeptTarget *kept = malloc(sizeof(KeptTarget));
    if (!kept)
        return -ENOMEM;
    *kept = (KeptTarget){*target, (KeptTarget *)core->target};
    core->target = &kept->target;
    return 0;
}

void host_unload(Core *core) {
    for (KeptTarget *kept = (KeptTarget *)core->target, *earlier; kept; kept = earlier) {
        earlier = kept->earlier;
        free(kept);
    }
    policy_done(&core->policy);
    free(core->cordon);
}

static int load_policy(Core *core, Error *error) {
    Policy policy = {0};

    int r = policy_load(core->options.policy, &policy, error);
    if (r != 0)
        return r;
    policy_done(&core->policy);
    core->policy = policy;
    return 0;
}

static void warn_about_policy(Policy *policy, const Target *target) {
    Amounts totals = host_pool_totals(&target->host, &target->settings);

    policy_check_guarantees(policy, &totals, &policy->warnings);
    FOREACH_STRING (warning, &policy->warnings)
        log_warning("policy: %s", *warning);
}

static void update_facts(HostFacts *facts, const Probe *found) {
    FOREACH_STRING (warning, &found->warnings)
        log_warning("probe: %s", *warning);
    for (Mechanism mechanism = MECHANISM_VIRTUALIZATION; mechanism < _MECHANISM_MAX; mechanism++) {
        const char *cause = found->facts.why_no_mechanism[mechanism];

        /* Missing passthrough deserves a warning only if this host is itself encrypted. */
        if (*cause && !streq(cause, facts->why_no_mechanism[mechanism]) &&
            (mechanism == MECHANISM_VIRTUALIZATION || found->facts.l1_variant != VARIANT_NONE))
            log_warning("this host offers no SEV %s: %s", mechanism_names[mechanism], cause);
    }
    *facts = found->facts;
}

int host_load(Core *core, Error *error) {
    const CoreOptions *options = &core->options;
    Target target = {.rehearse = options->rehearse, .local = true};
    _cleanup_(probe_done) Probe found = {0};

    int result = settings_load(options->settings, &target.settings, error);
    keep_first(&result, load_policy(core, error));
    if (options->host_facts)
        keep_first(&result, host_facts_load(backends, options->host_facts, &target.host, error));
    else if (result == 0 &&
             (result = host_probe(&(ProbeInputs){.table = backends}, &target.settings, &found, error)) == 0)
        update_facts(&target.host, &found);
    if (result == 0)
        warn_about_policy(&core->policy, &target);
    if (options->rehearse)
        log_warning("rehearsing: no guest is encrypted");
    return result != 0 ? result : replace_target(core, &target);
}

int host_take_facts(Core *core, const Probe *found, Error *error) {
    Target target = *core->target;

    update_facts(&target.host, found);

    Amounts totals = host_pool_totals(&target.host, &target.settings);
    int r = ledger_set_totals(core->ledger, &totals, error);
    return r != 0 ? r : replace_target(core, &target);
}

int host_publish(Core *core, Error *error) {
    _cleanup_(string_list_done) StringList patterns = {0};

    for (size_t i = 0; i < core->policy.n_defaults; i++)
        string_list_addf(&patterns, "%s\n", core->policy.defaults[i].name_pattern);

    _cleanup_free_ char *names = patterns.failed ? NULL : string_list_join(&patterns, ""),
                        *timeout = text_format("%" PRIu64 "\n", core->target->settings.hook_timeout_ms);
    int r = names && timeout
                ? state_file_update(core->options.runtime_dir, basename(HOOK_TIMEOUT_PATH), timeout, error)
                : -ENOMEM;
    if (r == 0)
        r = state_file_update(core->options.runtime_dir, DEFAULT_NAMES_FILE, names, error);
    return r != 0 ? r : state_file_update(core->options.state_dir, DEFAULT_NAMES_FILE, names, error);
}

int host_reload_policy(Core *core, Error *error) {
    Target target = *core->target;

    int r = load_policy(core, error);
    if (r != 0) {
        _cleanup_free_ char *reasons = error_text(error, r, "; ");

        event_log_host(core, "policy-kept", "%s", reasons ? reasons : "");
        error_add(error, "nsevd keeps the policy that it had");
        return r;
    }
    warn_about_policy(&core->policy, &target);
    event_log_host(core, "policy-loaded", "%zu rule%s", core->policy.n_rules,
                   core->policy.n_rules == 1 ? "" : "s");
    /* Each definition is judged again, so that one which is now refused says so. */
    core->comparison_due = true;
    memset(target.withdrawn, 0, sizeof(target.withdrawn));
    if ((r = host_publish(core, error)) != 0)
        log_result(LOG_ERR, error, r, "the policy's default requests may not be in force");
    return r != 0 ? r : replace_target(core, &target);
}

static int store_cordon(Core *core, const char *reason, Error *error) {
    _cleanup_free_ char *copy = reason ? strdup(reason) : NULL;

    int r = ledger_begin(core->ledger, error);
    if (r == 0)
        r = reason && !copy ? -ENOMEM : ledger_set_note(core->ledger, "cordon", reason, error);
    /* A new cordon begins a new list of drained guests. At its end, those that still run leave the list. */
    if (r == 0 && !(reason && core->cordon))
        r = drained_clear(core->ledger, !reason, error);
    if (r == 0)
        r = events_add(core->ledger, &(Event){.kind = reason ? "cordoned" : "uncordoned", .detail = reason},
                       error);
    r = ledger_end(core->ledger, r, error);
    if (r == 0) {
        free(core->cordon);
        core->cordon = TAKE_PTR(copy);
    }
    return r;
}

int host_load_cordon(Core *core, Error *error) {
    _cleanup_free_ char *path = text_format("%s/" CORDON_FILE, core->options.state_dir), *copy = NULL;
    _cleanup_(error_done) Error ignored = {0};

    int r = path ? ledger_get_note(core->ledger, "cordon", &core->cordon, error) : -ENOMEM;
    if (r == 0 && core->cordon && file_is_absent(path))
        state_file_update(core->options.state_dir, CORDON_FILE, core->cordon, &ignored);
    if (r != 0 || file_is_absent(path))
        return r;

    const char *reason =
        file_read_all(path, CORDON_REASON_MAX, &copy) == 0 && text_is_printable(copy) ? copy : "";
    return streq_ptr(reason, core->cordon) ? 0 : store_cordon(core, reason, error);
}

int host_set_cordon(Core *core, const char *reason, Error *error) {
    _cleanup_(error_done) Error ignored = {0};

    if (reason && (strlen(reason) > CORDON_REASON_MAX || !text_is_printable(reason)))
        return refuse(error, REFUSAL_INVALID, "a reason is one line of %d bytes at most; shorten it",
                      CORDON_REASON_MAX);
    if (streq_ptr(reason, core->cordon) || (core->cordon && streq_ptr(reason, "")))
        return 0;

    /* The file or the ledger alone keeps the host cordoned, so a crash between the writes is safe. */
    int r = state_file_update(core->options.state_dir, CORDON_FILE, reason, error);
    if (r == 0 && (r = store_cordon(core, reason, error)) != 0)
        state_file_update(core->options.state_dir, CORDON_FILE, core->cordon, &ignored);
    return r;
}

/* Logs a change of the TCB, which tenants who pin it or cache certificates need. nsevd never changes it. */
static int note_tcb(Core *core, Error *error) {
    const HostTcb *tcb = &core->target->host.tcb;
    _cleanup_free_ char *was = NULL, *is = NULL;

    if (!tcb->known)
        return 0;
    is = text_format("current %s, reported %s", tcb_format(&tcb->current).text,
                     tcb_format(&tcb->reported).text);

    int r = is ? ledger_get_note(core->ledger, "tcb", &was, error) : -ENOMEM;
    if (r != 0 || streq_ptr(was, is))
        return r;
    if (was)
        event_log_host(core, "tcb-changed", "now %s; before, %s", is, was);
    return ledger_set_note(core->ledger, "tcb", is, error);
}

void host_note_compared(Core *core) {
    _cleanup_(error_done) Error error = {0};

    int r = note_tcb(core, &error);
    if (!core->ledger_complete) {
        keep_first(&r, launch_mark_write(core, &error));
        keep_first(&r, ledger_set_note(core->ledger, "complete", "yes", &error));
    }
    if (r != 0)
        log_result(LOG_WARNING, &error, r, "cannot record the comparison with libvirt");
    core->ledger_complete = true;
    core->compared_usec = clock_usec(CLOCK_BOOTTIME);
}

void host_note_launch_failure(Core *core, Choice choice, const Error *error) {
    Target target = *core->target;

    if (!choice_equal(choice, (Choice){MECHANISM_VIRTUALIZATION, VARIANT_ES}))
        return;
    FOREACH_STRING (reason, &error->reasons)
        if (strstr(*reason, FIRMWARE_UNSUPPORTED) && !target.withdrawn[VARIANT_ES]) {
            target.withdrawn[VARIANT_ES] = true;
            replace_target(core, &target);
            event_log_host(core, "variant-withdrawn", "sev-es: %s", *reason);
            core->comparison_due = true; /* so that each ES definition says that it cannot start */
        }
}
