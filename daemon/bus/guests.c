/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/handlers.h"

#include "daemon/core/job-adopt.h"
#include "daemon/core/job-autostart.h"
#include "daemon/core/job-console.h"
#include "daemon/core/job-reboot.h"
#include "daemon/core/job-start.h"
#include "daemon/core/job-stop.h"
#include "daemon/core/launch.h"
#include "daemon/core/reservation.h"
#include "lib/base/text.h"

static int answer_by_uuid(BusRequest *request, const Uuid *uuid) {
    int r = put_guest_or_uuid(request, uuid);

    return r != 0 ? r : request_answer(request);
}

static void on_job_done(void *userdata, const Job *job) {
    BusRequest *request = userdata;
    Writer *writer = request_result(request);

    int r = request_take(request, job->task.result, &job->task.error);
    if (r == 0 && job->unrecorded) {
        put_string(writer, "name", job->order.name);
        put_string(writer, "uuid", job->order.uuid.text);
    } else if (r == 0) {
        r = put_guest_or_uuid(request, &job->order.uuid);
    }
    put_strings(writer, "changes", &job->changes);
    put_strings(writer, "warnings", &job->warnings);
    if (r != 0 || (r = request_answer(request)) != 0)
        request_fail(request, r);
}

JobOrder order_for(BusRequest *request) {
    JobOrder order = job_order_for(&request->guest, &request->caller);

    request->stage = STAGE_JOB;
    order.done = request->method->flags & QUEUED ? NULL : on_job_done;
    order.userdata = request;
    return order;
}

int method_plan(BusRequest *request) {
    AdmissionMode mode = request->method->flags & AS_DEFINITION ? ADMIT_DEFINITION : ADMIT_NOW;
    _cleanup_(admission_done) Admission admission = {0};
    Candidate *candidate = &request->submission.candidate;

    int r = launch_judge(request->core, candidate, mode, &admission, &request->error);
    if (r != 0)
        return r;

    _cleanup_json_ json_t *plan =
        admission_to_json(&admission, request->core->target, candidate->domain, mode == ADMIT_DEFINITION);
    put_json_members(request_result(request), plan, "gpa");
    return request_answer(request);
}

int method_create(BusRequest *request) {
    unsigned flags = request->method->flags;
    Candidate *candidate = &request->submission.candidate;
    JobOrder order = order_for(request);

    int r = candidate_result(candidate, &request->error);
    return r != 0 ? r
                  : job_create(request->core, &order, candidate, !(flags & AS_DEFINITION), flags & PAUSED,
                               &request->error);
}

static int answer_reservation(BusRequest *request) {
    const Reservation *reservation = request->state;

    int r = request_take(request, reservation->result, &reservation->error);
    if (r == 0)
        r = put_guest(request, &reservation->guest);
    return r != 0 ? r : request_answer(request);
}

static void reservation_done(void *reservation) {
    error_done(&((Reservation *)reservation)->error);
}

int method_reserve(BusRequest *request) {
    Reservation *reservation = request_new_state(request, sizeof(Reservation), reservation_done);

    if (!reservation)
        return -ENOMEM;
    *reservation = (Reservation){&request->submission, request->arguments.lifetime_sec, request_continue,
                                 .userdata = request, .standing = request->method->flags & STANDING};
    request->next = answer_reservation;
    reservation_request(request->core, reservation);
    return 0;
}

int method_renew(BusRequest *request) {
    int r =
        reservation_renew(request->core, &request->guest, request->arguments.lifetime_sec, &request->error);

    return r != 0 ? r : answer_by_uuid(request, &request->guest.uuid);
}

static int answer_queued(BusRequest *request, const JobOrder *order) {
    if (order->id == 0)
        return fault(&request->error, -EIO, "the job is under way, but could not be recorded");
    put_number(request_result(request), "job", order->id);
    put_string(request_result(request), "uuid", order->uuid.text);
    return request_answer(request);
}

int method_start(BusRequest *request) {
    unsigned flags = request->method->flags;
    JobOrder order = order_for(request);

    int r = job_start(request->core, &order, flags & PAUSED, &request->error);
    return r != 0 || !(flags & QUEUED) ? r : answer_queued(request, &order);
}

/* Stopping a reserved guest cancels its reservation at once, which works even while libvirt is down. */
int method_stop(BusRequest *request) {
    bool queued = request->method->flags & QUEUED;
    JobOrder order = order_for(request);

    int r = reservation_stop(request->core, &request->guest, &request->error);
    if (r < 0 || (r == 0 && !queued))
        return r < 0 ? r : answer_by_uuid(request, &order.uuid);
    r = r == 0 ? job_note_cancellation(request->core, &order, &request->error)
               : job_stop(request->core, &order, request->arguments.force, request->arguments.timeout_sec,
                          &request->error);
    return r != 0 || !queued ? r : answer_queued(request, &order);
}

int method_delete(BusRequest *request) {
    bool force = request->arguments.force;
    Guest *guest = &request->guest;
    Uuid uuid;

    /* Deleting an unknown UUID succeeds, so that retries are safe. An unknown name is likely a typo. */
    int r = request_find_guest(request, FIND_OWN | STRICTLY);
    if (r == REFUSAL_NOT_FOUND && request->core->link == LINK_UP &&
        uuid_parse(request->arguments.guest, &uuid))
        return answer_by_uuid(request, &uuid);
    if (r != 0)
        return r;

    /* A definition with the same UUID outlasts the reservation, unless force is used. */
    uuid = guest->uuid;
    r = reservation_cancel(request->core, guest, &request->error);
    if (r == 0 && (!force || (r = ledger_find_guest(request->core->ledger, &uuid, guest, &request->error)) ==
                                 REFUSAL_NOT_FOUND))
        return answer_by_uuid(request, &uuid);
    if (r < 0)
        return r;

    JobOrder order = order_for(request);
    return job_delete(request->core, &order, force, &request->error);
}

int method_set_autostart(BusRequest *request) {
    JobOrder order = order_for(request);

    return job_set_autostart(request->core, &order, request->arguments.enable, &request->error);
}

int method_reboot(BusRequest *request) {
    JobOrder order = order_for(request);

    return job_reboot(request->core, &order, request->arguments.force, &request->error);
}

static void on_console_opened(void *userdata, const Job *job) {
    BusRequest *request = userdata;

    int r = request_take(request, job->task.result, &job->task.error);
    if (r == 0 && (r = sd_bus_reply_method_return(request->message, "h", job_console_fd(job))) >= 0)
        request_free(request);
    else
        request_fail(request, r);
}

int method_open_console(BusRequest *request) {
    JobOrder order = order_for(request);

    order.done = on_console_opened;
    return job_open_console(request->core, &order, &request->error);
}

int method_set_request(BusRequest *request) {
    const Arguments *arguments = &request->arguments;
    JobOrder order = order_for(request);

    order.dry_run = arguments->dry_run;
    return job_set_request(request->core, &order, &arguments->options, arguments->change_firmware,
                           &request->error);
}

int method_adopt(BusRequest *request) {
    const Arguments *arguments = &request->arguments;
    JobOrder order = order_for(request);

    order.dry_run = arguments->dry_run;
    if (!uuid_parse(arguments->uuid, &order.uuid))
        return refuse(&request->error, REFUSAL_INVALID, "\"%.80s\" is not a UUID; ListDomains gives those",
                      arguments->uuid);
    TEXT_COPY(order.name, order.uuid.text);
    return job_adopt(request->core, &order, request->method->flags & REVERSED ? NULL : &arguments->options,
                     arguments->change_firmware, &request->error);
}
