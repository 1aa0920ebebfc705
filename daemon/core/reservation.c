/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/reservation.h"

#include "daemon/core/event-log.h"
#include "daemon/core/job.h"
#include "daemon/core/launch.h"
#include "lib/base/clock.h"
#include "lib/domain/tenant-name.h"

#define BATCH_MAX 64
/* How long requests whose XML is parsed wait for the others, so that all can share one commit. */
#define BATCH_PATIENCE_USEC 100000

static int set_lifetime(Core *core, Guest *guest, uint64_t lifetime_sec, Error *error) {
    uint64_t most = core->target->settings.limits.reservation_sec;

    if (lifetime_sec == 0 || lifetime_sec > most)
        return refuse(error, REFUSAL_INVALID,
                      "a reservation lasts from 1 to %" PRIu64 " seconds; renew it to keep it longer", most);
    guest->expires_usec = clock_usec(CLOCK_BOOTTIME) + lifetime_sec * USEC_PER_SEC;
    return 0;
}

int reservation_renew(Core *core, Guest *guest, uint64_t lifetime_sec, Error *error) {
    if (guest->expires_usec == 0)
        return refuse(error, REFUSAL_CONFLICT, "guest \"%s\" is %s, and has no reservation to renew",
                      guest->name, guest_state_names[guest->state]);
    if (guest_is_standing(guest))
        return refuse(error, REFUSAL_CONFLICT,
                      "guest \"%s\" has a standing reservation, which lasts until it is deleted",
                      guest->name);

    int r = set_lifetime(core, guest, lifetime_sec, error);
    return r != 0 ? r : lifecycle_renew(core, guest, error);
}

int reservation_cancel(Core *core, const Guest *guest, Error *error) {
    if (guest->state != GUEST_RESERVED || task_find_job(core, &guest->uuid))
        return REFUSAL_NOT_FOUND;
    return lifecycle_apply(core, ON_CANCEL, &guest->uuid, error);
}

int reservation_stop(Core *core, const Guest *guest, Error *error) {
    return guest_is_standing(guest) ? REFUSAL_NOT_FOUND : reservation_cancel(core, guest, error);
}

int reservation_check_newcomer(Core *core, const Caller *caller, const Domain *domain, Error *error) {
    uint64_t count = 0, most = core->target->settings.limits.guests_per_user;
    Guest other;

    int r = ledger_find_named_guest(core->ledger, domain->name, &other, error);
    if (r == 0 && !uuid_equal(&other.uuid, &domain->uuid))
        return refuse(
            error, REFUSAL_CONFLICT,
            "a guest named \"%s\" exists, with UUID %s; choose another name, or give that <uuid> to replace it",
            domain->name, other.uuid.text);
    if (r < 0 || caller->privileged)
        return MIN_OF(r, 0);

    r = ledger_find_guest(core->ledger, &domain->uuid, &other, error);
    if (r != REFUSAL_NOT_FOUND)
        return r != 0 ? r : caller_check_tenant(caller, other.tenant, error);

    r = ledger_count_guests(core->ledger, caller->tenant, &count, error);
    if (r == 0 && count + job_count(core, caller) >= most)
        return refuse(error, REFUSAL_QUOTA,
                      "you have %" PRIu64 " guests and reservations, which is the limit; delete one", most);
    return r;
}

static int repeat(Core *core, Reservation *reservation, const char *request) {
    Guest *guest = &reservation->guest;
    _cleanup_free_ char *earlier = NULL;

    int r = ledger_read_request(core->ledger, &guest->uuid, &earlier, &reservation->error);
    if (r == 0 && !streq_ptr(earlier, request))
        r = refuse(&reservation->error, REFUSAL_CONFLICT,
                   "UUID %s is %s under a different request; delete that guest, or use another UUID",
                   guest->uuid.text, guest_state_names[guest->state]);
    return r != 0 || guest->expires_usec == 0
               ? r
               : reservation_renew(core, guest, reservation->lifetime_sec, &reservation->error);
}

static int claim(Core *core, Reservation *reservation, const char *request) {
    uint64_t count = 0, most = core->target->settings.limits.reservations;
    Candidate *candidate = &reservation->submission->candidate;
    _cleanup_(admission_done) Admission admission = {0};
    Error *error = &reservation->error;

    int r = ledger_count_reservations(core->ledger, &count, error);
    if (r == 0 && count >= most)
        r = refuse(error, REFUSAL_QUOTA,
                   "this host has %" PRIu64 " reservations, which is its limit; try another", most);
    if (r == 0)
        r = launch_admit(core, candidate, ADMIT_RESERVATION, &admission, error);
    if (r != 0) {
        event_log_refusal(core, candidate->domain, r, error);
        return r;
    }

    Claim claim = claim_from_verdict(candidate->domain, &admission.verdict);
    claim.request = request;
    if (reservation->standing)
        claim.guest.expires_usec = EXPIRES_NEVER;
    else
        r = set_lifetime(core, &claim.guest, reservation->lifetime_sec, error);
    if (r == 0)
        r = lifecycle_claim(core, ON_RESERVE, &claim, error);
    reservation->guest = claim.guest;
    return r;
}

static int make_standing(Core *core, Reservation *reservation, const char *request) {
    const Domain *domain = reservation->submission->candidate.domain;
    Guest *guest = &reservation->guest;

    if (!guest_is_protected(guest) || !tenant_equal(guest->tenant, domain->request.tenant))
        return refuse(
            &reservation->error, REFUSAL_CONFLICT,
            "UUID %s is %s, but not as a protected guest of this tenant; delete that guest, or use another UUID",
            guest->uuid.text, guest_state_names[guest->state]);

    /* What a launch under way holds is settled. Otherwise the new XML decides, if there is room for it. */
    if (guest_is_standing(guest) && !guest_is_active(guest) && !task_find_job(core, &guest->uuid))
        return claim(core, reservation, request);
    guest->expires_usec = EXPIRES_NEVER;
    return lifecycle_renew(core, guest, &reservation->error);
}

static int reserve(Core *core, Reservation *reservation) {
    const Domain *domain = reservation->submission->candidate.domain;
    Error *error = &reservation->error;
    _cleanup_free_ char *request = NULL;

    int r = candidate_result(&reservation->submission->candidate, error);
    if (r == 0)
        r = xml_format(domain->doc, &request);
    if (r == 0)
        r = reservation_check_newcomer(core, reservation->submission->caller, domain, error);
    if (r != 0)
        return r;

    r = ledger_find_claim(core->ledger, &domain->uuid, &reservation->guest, error);
    if (r != REFUSAL_NOT_FOUND)
        return r != 0 ? r : (reservation->standing ? make_standing : repeat)(core, reservation, request);
    if (task_find_job(core, &domain->uuid))
        return refuse(error, REFUSAL_BUSY, "a job for this guest is under way; try again when it has ended");
    return claim(core, reservation, request);
}

static size_t find_batch(Core *core, Reservation *batch[static BATCH_MAX], bool *ret_is_all) {
    Reservation *reservation;
    size_t count = 0;

    *ret_is_all = true;
    TAILQ_FOREACH (reservation, &core->reservations, link) {
        if (reservation->deadline_usec > 0 && count < BATCH_MAX)
            batch[count++] = reservation;
        /* Do not wait for a non-root request, whose XML may be queued behind many other users'. */
        *ret_is_all &= reservation->deadline_usec > 0 || !reservation->submission->caller->privileged;
    }
    return count;
}

static void commit(Core *core, Reservation **batch, size_t count) {
    _cleanup_(error_done) Error error = {0};

    int r = ledger_begin(core->ledger, &error);
    for (size_t i = 0; r == 0 && i < count; i++)
        batch[i]->result = reserve(core, batch[i]);
    r = ledger_end(core->ledger, r, &error);
    for (size_t i = 0; i < count; i++) {
        if (r != 0) {
            error_done(&batch[i]->error);
            string_list_extend(&batch[i]->error.reasons, &error.reasons);
            batch[i]->result = r;
        }
        TAILQ_REMOVE(&core->reservations, batch[i], link);
        batch[i]->done(batch[i]->userdata);
    }
}

/* Commits a batch once a turn adds nothing to it, because the bus reads only a few calls in each turn. */
void reservation_end_turn(Core *core) {
    Reservation *batch[BATCH_MAX];
    bool is_all;

    size_t count = find_batch(core, batch, &is_all);
    bool growing = count > core->batch_size && count < BATCH_MAX;
    double patience = count == 0 || is_all || count == BATCH_MAX
                          ? 0
                          : clock_seconds_until(CLOCK_BOOTTIME, batch[0]->deadline_usec);

    core->batch_size = growing || patience > 0 ? count : 0;
    if (count > 0 && core->batch_size == 0)
        commit(core, batch, count);
    if (count > 0 && !TAILQ_EMPTY(&core->reservations))
        timer_start(core->loop, &core->reservation_timer, take_another_turn, NULL, patience);
}

static void on_read(void *reservation) {
    ((Reservation *)reservation)->deadline_usec = clock_usec(CLOCK_BOOTTIME) + BATCH_PATIENCE_USEC;
}

void reservation_request(Core *core, Reservation *reservation) {
    Submission *submission = reservation->submission;

    submission->to_keep = true;
    submission->done = on_read;
    submission->userdata = reservation;
    TAILQ_INSERT_TAIL(&core->reservations, reservation, link);
    submission_read(core, submission);
}
