/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/guests/temporary-guest.h"

#include "cli/common/client.h"
#include "lib/base/clock.h"
#include "lib/domain/runtime-check.h"

#define DELETE_TRIES 120

static int check_listing(json_t *listing, const char *key, const Domain *domain, Error *error) {
    FOREACH_ITEM (other, listing, key)
        if (member_is(other, "name", domain->name) || member_is(other, "uuid", domain->uuid.text))
            return refuse(
                error, REFUSAL_CONFLICT,
                "guest \"%s\" exists, and this would replace and delete it; use another <name> and <uuid>",
                member_text(other, "name"));
    return 0;
}

int temporary_guest_check_unused(const Domain *domain, Error *error) {
    _cleanup_json_ json_t *domains = NULL, *guests = NULL;

    int r = client_call(CALL_JOB, "ListDomains", &domains, error, "");
    if (r == 0)
        r = check_listing(domains, "domains", domain, error);
    if (r == 0)
        r = client_list_guests(&guests, error);
    return r != 0 ? r : check_listing(guests, "guests", domain, error);
}

int temporary_guest_start(TemporaryGuest *guest, Domain *domain, Error *error) {
    _cleanup_free_ char *xml = NULL;

    int r = domain_ensure_uuid(domain);
    if (r == 0)
        r = xml_format(domain->doc, &xml);
    if (r == 0)
        r = temporary_guest_check_unused(domain, error);
    if (r != 0)
        return r;
    guest->uuid = domain->uuid;
    return client_call(CALL_JOB, "Create", &guest->status, error, "sa{ss}", xml, 0);
}

int temporary_guest_refresh(TemporaryGuest *guest, Error *error) {
    json_decref(TAKE_PTR(guest->status));
    return client_call(CALL_QUERY, "Show", &guest->status, error, "s", guest->uuid.text);
}

int temporary_guest_reconcile(TemporaryGuest *guest, Error *error) {
    _cleanup_json_ json_t *outcome = NULL;
    uint64_t start = clock_usec(CLOCK_BOOTTIME);

    int r = client_call(CALL_JOB, "Reconcile", &outcome, error, "");
    if (r == 0)
        r = temporary_guest_refresh(guest, error);
    if (r == 0 &&
        member_number(guest->status, "effect_age_sec") * USEC_PER_SEC > clock_usec(CLOCK_BOOTTIME) - start)
        return refuse(
            error, REFUSAL_BUSY,
            "the hypervisor has not reported the guest's current protection; see 'journalctl -u nsevd'");
    return r;
}

int temporary_guest_check_runtime(const TemporaryGuest *guest, Error *error) {
    json_t *status = guest->status;
    int r = 0;

    if (member_is(status, "evidence", "rehearsed"))
        return refuse(error, REFUSAL_UNSUPPORTED, "nsevd is rehearsing, so no protection is in effect");
    if (!member_is(status, "state", "running"))
        return refuse(error, REFUSAL_UNSUPPORTED, "the guest is no longer running; see 'nsevctl why %s'",
                      member_text(status, "name"));
    if (!member_is_true(status, "confirmed") || member_count(status, "effect") == 0)
        return refuse(error, REFUSAL_UNSUPPORTED, "the hypervisor has not confirmed what is in effect");
    FOREACH_ITEM (row, status, "effect")
        if (!effect_row_is(row, EFFECT_SAME))
            r = refuse(error, REFUSAL_UNSUPPORTED,
                       "%s is not shown to be in effect: asked for %s, but the hypervisor reports %s",
                       member_text(row, "name"), member_text(row, "asked"),
                       *member_text(row, "reported") ? member_text(row, "reported") : "nothing");
    return r;
}

/* After an interrupt, nsevd may still be starting the guest, and Delete is refused until that ends. */
void temporary_guest_done(TemporaryGuest *guest) {
    int r = *guest->uuid.text ? REFUSAL_BUSY : 0;

    for (int i = 0; r == REFUSAL_BUSY && i < DELETE_TRIES; i++) {
        _cleanup_(error_done) Error ignored = {0};
        _cleanup_json_ json_t *outcome = NULL;

        if (i > 0)
            sleep(1);
        r = client_call(CALL_JOB, "Delete", &outcome, &ignored, "sb", guest->uuid.text, true);
    }
    if (r != 0 && r != REFUSAL_NOT_FOUND)
        fprintf(stderr, "warning: a guest may be left; run 'nsevctl delete --force %s'\n", guest->uuid.text);
    json_decref(guest->status);
    *guest = (TemporaryGuest){0};
}
