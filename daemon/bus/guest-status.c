/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/guest-status.h"

#include "daemon/core/status.h"
#include "lib/base/clock.h"

int put_guest(BusRequest *request, const Guest *guest) {
    _cleanup_(guest_status_done) GuestStatus status = {0};
    Writer *writer = request_result(request);
    json_t *row;
    size_t i;

    int r = status_of_guest(request->core, &request->caller, guest, &status, &request->error);
    if (r != 0)
        return r;

    put_string(writer, "name", guest->name);
    put_string(writer, "uuid", guest->uuid.text);
    put_string(writer, "tenant", guest->tenant);
    put_string(writer, "state", guest_state_names[status.state]);
    put_string(writer, "mechanism", mechanism_names[guest->protection.choice.mechanism]);
    put_string(writer, "variant", variant_names[guest->protection.choice.variant]);
    put_string(writer, "rule", guest->rule);
    put_string(writer, "evidence", status.evidence);
    put_bool(writer, "confirmed", guest->confirmation == CONFIRMATION_CONFIRMED);
    put_bool(writer, "differs", guest_differs(guest));
    put_bool(writer, "emulated", request->core->target->host.emulated);
    put_bool(writer, "debug", guest->protection.debug);
    put_number(writer, "memory_kib", guest->memory_kib);
    put_number(writer, "vcpus", guest->vcpus);
    put_protection(writer, "protection", status.protection);
    put_protection(writer, "planned_protection", guest->protection);
    put_string(writer, "io_protection_ends",
               guest_runs(guest) ? protection_io_boundary(status.protection) : NULL);
    put_ranges(writer, "gpa", &status.ranges);
    put_strings(writer, "problems", &status.problems);
    put_number(writer, "launches", guest->launches);
    if (guest->state == GUEST_RESERVED)
        put_number(writer, "expires_in_sec",
                   (uint64_t)(clock_seconds_until(CLOCK_BOOTTIME, guest->expires_usec) + 0.999));
    if (!status.check.rows)
        return 0;

    IN_LIST (writer, "effect")
        json_array_foreach (status.check.rows, i, row)
            IN_DICTIONARY (writer, NULL)
                put_json_members(writer, row, NULL);
    put_number(writer, "effect_age_sec",
               (clock_usec(CLOCK_BOOTTIME) - status.check.time_usec) / USEC_PER_SEC);
    return 0;
}

int put_guest_or_uuid(BusRequest *request, const Uuid *uuid) {
    Guest guest;

    int r = ledger_find_guest(request->core->ledger, uuid, &guest, &request->error);
    if (r == REFUSAL_NOT_FOUND)
        put_string(request_result(request), "uuid", uuid->text);
    return r != 0 ? MIN_OF(r, 0) : put_guest(request, &guest);
}
