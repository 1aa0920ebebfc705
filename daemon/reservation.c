/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/reservation.h"

#include <inttypes.h>

#include "daemon/audit.h"
#include "daemon/log.h"
#include "daemon/operation.h"
#include "lib/base/clock.h"

#define EXPIRY_RETRY_SEC 1.0

static void on_expiry_timer(_unused_ struct ev_loop *loop, ev_timer *timer, _unused_ int events) {
    reservation_expire(timer->data);
}

static void expire_by(Manager *manager, uint64_t usec) {
    double seconds = clock_seconds_until(CLOCK_BOOTTIME, usec);

    if (!ev_is_active(&manager->expiry_timer) ||
        seconds < ev_timer_remaining(manager->loop, &manager->expiry_timer))
        manager_start_timer(manager, &manager->expiry_timer, on_expiry_timer, manager, seconds);
}

void reservation_expire(Manager *manager) {
    _cleanup_(error_done) Error error = {0};
    uint64_t next = 0;

    int r = ledger_expire(manager->ledger, clock_usec(CLOCK_BOOTTIME), &next, &error);
    if (r != 0) {
        log_result(LOG_ERR, &error, r, "cannot free expired reservations yet");
        manager_start_timer(manager, &manager->expiry_timer, on_expiry_timer, manager, EXPIRY_RETRY_SEC);
    } else if (next > 0) {
        expire_by(manager, next);
    }
}

static int set_lifetime(Manager *manager, Guest *guest, uint64_t lifetime_sec, Error *error) {
    uint64_t most = manager->target.settings.limits.reservation_sec;

    if (lifetime_sec == 0 || lifetime_sec > most)
        return refuse(error, REFUSAL_INVALID,
                      "a reservation lasts from 1 to %" PRIu64 " seconds; renew it to keep it longer", most);
    guest->expires_usec = clock_usec(CLOCK_BOOTTIME) + lifetime_sec * USEC_PER_SEC;
    expire_by(manager, guest->expires_usec);
    return 0;
}

int reservation_renew(Manager *manager, Guest *guest, uint64_t lifetime_sec, Error *error) {
    if (guest->expires_usec == 0)
        return refuse(error, REFUSAL_CONFLICT, "guest \"%s\" is %s, and has no reservation to renew",
                      guest->name, guest_state_names[guest->state]);

    int r = set_lifetime(manager, guest, lifetime_sec, error);
    return r != 0 ? r : ledger_update_claim(manager->ledger, guest, error);
}

int reservation_check_newcomer(Manager *manager, const Caller *caller, const Domain *domain, Error *error) {
    uint64_t count = 0, most = manager->target.settings.limits.guests_per_user;
    Guest other;

    int r = ledger_find_guest(manager->ledger, domain->name, &other, error);
    if (r == 0 && !uuid_equal(&other.uuid, &domain->uuid) && streq(other.name, domain->name))
        return refuse(
            error, REFUSAL_CONFLICT,
            "a guest named \"%s\" exists, with UUID %s; choose another name, or give that <uuid> to replace it",
            domain->name, other.uuid.text);
    if (r < 0 || caller->privileged)
        return MIN_OF(r, 0);

    r = ledger_find_guest(manager->ledger, domain->uuid.text, &other, error);
    if (r != REFUSAL_NOT_FOUND)
        return r != 0 ? r : caller_check_tenant(caller, other.tenant, error);

    r = ledger_count_guests(manager->ledger, caller->tenant, &count, error);
    if (r == 0 && count + operation_count_jobs(manager, caller) >= most)
        return refuse(error, REFUSAL_QUOTA,
                      "you have %" PRIu64 " guests and reservations, which is the limit; delete one", most);
    return r;
}

static int repeat(Manager *manager, const char *request, uint64_t lifetime_sec, Guest *guest, Error *error) {
    _cleanup_free_ char *earlier = NULL;

    int r = ledger_read_request(manager->ledger, &guest->uuid, &earlier, error);
    if (r != 0)
        return r;
    if (!streq_ptr(earlier, request))
        return refuse(error, REFUSAL_CONFLICT,
                      "UUID %s is %s under a different request; delete that guest, or use another UUID",
                      guest->uuid.text, guest_state_names[guest->state]);
    return guest->expires_usec > 0 ? reservation_renew(manager, guest, lifetime_sec, error) : 0;
}

static int claim(Manager *manager, Domain *domain, const char *request, uint64_t lifetime_sec, Guest *ret,
                 Error *error) {
    uint64_t count = 0, most = manager->target.settings.limits.reservations;
    _cleanup_(admission_done) Admission admission = {0};

    int r = ledger_count_reservations(manager->ledger, &count, error);
    if (r == 0 && count >= most)
        r = refuse(error, REFUSAL_QUOTA,
                   "this host has %" PRIu64 " reservations, which is its limit; try another", most);
    if (r == 0)
        r = manager_admit(manager, domain, ADMIT_RESERVATION, &admission, error);
    if (r == 0)
        r = admission_result(&admission, error);
    if (r != 0) {
        audit_refusal(manager, domain, r, error);
        return r;
    }

    guest_init(ret, domain, &admission.verdict, GUEST_RESERVED);
    r = set_lifetime(manager, ret, lifetime_sec, error);
    if (r != 0)
        return r;
    return ledger_claim(manager->ledger, ret, request, &admission.verdict.cost, &admission.verdict.ranges,
                        CLAIM_IF_FREE, error);
}

int reservation_make(Manager *manager, const Caller *caller, Domain *domain, uint64_t lifetime_sec,
                     Guest *ret, Error *error) {
    _cleanup_free_ char *request = NULL;

    int r = domain_ensure_uuid(domain);
    if (r == 0)
        r = xml_format(domain->doc, &request);
    if (r == 0)
        r = reservation_check_newcomer(manager, caller, domain, error);
    if (r != 0)
        return r;

    r = ledger_find_claim(manager->ledger, &domain->uuid, ret, error);
    if (r != REFUSAL_NOT_FOUND)
        return r != 0 ? r : repeat(manager, request, lifetime_sec, ret, error);
    if (operation_find_job(manager, &domain->uuid))
        return refuse(error, REFUSAL_BUSY, "a job for this guest is under way; try again when it has ended");
    return claim(manager, domain, request, lifetime_sec, ret, error);
}
