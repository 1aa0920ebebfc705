/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/setup.h"

#include "daemon/core/drain.h"
#include "daemon/core/event-log.h"
#include "daemon/core/host.h"
#include "daemon/core/lifecycle.h"
#include "daemon/core/log.h"
#include "daemon/core/reconcile.h"
#include "daemon/core/reservation.h"
#include "daemon/core/runtime-check.h"
#include "daemon/core/runtime-files.h"
#include "daemon/core/tenant-files.h"
#include "daemon/core/undrain.h"
#include "daemon/ledger/open.h"
#include "lib/base/text.h"

/* After this or a rollback, no guest is admitted until a comparison with libvirt has rebuilt the claims. */
static int replace_damaged_ledger(Core *core, const char *path, const LedgerHost *host, Error *error) {
    _cleanup_free_ char *aside = NULL;

    log_result(LOG_ERR, error, -EUCLEAN, "%s", path);
    error_done(error);

    int r = ledger_set_aside(path, "damaged", &aside, error);
    if (r == 0)
        r = ledger_open(path, host, &core->ledger, error);
    if (r == 0)
        event_log_host(core, "ledger-replaced", "the damaged one is %s; reservations are lost", aside);
    return r;
}

/* Replaces a later release's ledger with its backup. If there is no backup, nsevd refuses to start. */
static int roll_ledger_back(Core *core, const char *path, const LedgerHost *host, Error *error) {
    _cleanup_free_ char *aside = NULL;

    int r = ledger_roll_back(path, host->rehearse, &aside, error);
    if (r != 0 || !aside)
        return r != 0 ? r : REFUSAL_CONFLICT;
    error_done(error);

    r = ledger_open(path, host, &core->ledger, error);
    if (r == 0)
        event_log_host(core, "ledger-rolled-back", "the later release's is %s; reservations are lost", aside);
    return r;
}

/* Detects a ledger that was restored from a backup, and so lacks the launches since then. */
static int check_complete(Core *core, Error *error) {
    _cleanup_free_ char *complete = NULL;
    uint64_t seen = 0;

    int r = ledger_get_note(core->ledger, "complete", &complete, error);
    if (r == 0)
        r = events_have_seen(core->ledger, launch_mark_read(core), &seen, error);
    core->ledger_complete = complete && seen;
    if (r != 0 || seen)
        return r;

    r = ledger_begin(core->ledger, error);
    if (complete) /* If not, it is new, or was copied before its first comparison had ended. */
        event_log_host(core, "ledger-restored",
                       "it is older than the last launch, so the running guests are counted again");
    if (r == 0)
        r = lifecycle_forget_launches(core, error);
    return ledger_end(core->ledger, r != 0 ? r : ledger_set_note(core->ledger, "complete", NULL, error),
                      error);
}

static int open_ledger(Core *core, const char *boot_id, Error *error) {
    _cleanup_free_ char *path = text_format("%s/ledger.db", core->options.state_dir);
    LedgerHost host = {
        .rehearse = core->options.rehearse,
        .boot_id = boot_id,
        .totals = host_pool_totals(&core->target->host, &core->target->settings),
        .events_kept = core->target->settings.limits.events,
    };

    int r = path ? ledger_open(path, &host, &core->ledger, error) : -ENOMEM;
    if (r == REFUSAL_CONFLICT)
        r = roll_ledger_back(core, path, &host, error);
    if (r == -EUCLEAN)
        r = replace_damaged_ledger(core, path, &host, error);
    return r != 0 ? r : check_complete(core, error);
}

int core_open(Core *core, const char *boot_id, Error *error) {
    TAILQ_INIT(&core->tasks);
    TAILQ_INIT(&core->runtime_checks);
    TAILQ_INIT(&core->reservations);

    int r = open_ledger(core, boot_id, error);
    if (r == 0)
        r = host_load_cordon(core, error);
    return r != 0 ? r : host_publish(core, error);
}

int core_start(Core *core) {
    lifecycle_expire(core);
    return reconcile_start(core);
}

void core_end_turn(Core *core) {
    reservation_end_turn(core);
    reconcile_end_turn(core);
}

void core_close(Core *core) {
    reconcile_stop(core);
    drain_drop(core);
    undrain_drop(core);
    task_drop_all(core);
    runtime_check_drop_all(core);
    tenant_files_close(core);
    ev_timer_stop(core->loop, &core->reservation_timer);
    ev_timer_stop(core->loop, &core->expiry_timer);
    string_list_done(&core->deferred_syncs);
    string_list_done(&core->unrenderable);
    ledger_free(core->ledger);
    host_unload(core);
}
