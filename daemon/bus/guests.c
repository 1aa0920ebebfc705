/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/guests.h"

#include "daemon/bus/guest-status.h"
#include "daemon/core/job-adopt.h"
#include "daemon/core/job-start.h"
#include "daemon/core/job-stop.h"
#include "daemon/core/launch.h"
#include "daemon/core/reservation.h"
#include "daemon/core/status.h"
#include "lib/base/text.h"

static int answer_guest(BusRequest *request, const Guest *guest) {
    int r = put_guest(request, guest);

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

JobOrder order_for(BusRequest *request, const Guest *guest) {
    JobOrder order = guest ? job_order_for(guest, &request->caller) : (JobOrder){.caller = request->caller};

    request->stage = STAGE_JOB;
    order.done = on_job_done;
    order.userdata = request;
    return order;
}

int find_own_guest(BusRequest *request, bool strictly, Guest *ret) {
    int r = status_find_guest(request->core, request->arguments.guest, strictly, ret, &request->error);

    return r != 0 ? r : caller_check_tenant(&request->caller, ret->tenant, &request->error);
}

static int answer_plan(BusRequest *request, AdmissionMode mode) {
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

static int plan(BusRequest *request) {
    return answer_plan(request, ADMIT_NOW);
}

static int render(BusRequest *request) {
    return answer_plan(request, ADMIT_DEFINITION);
}

int method_plan(BusRequest *request) {
    return request_read_xml(request, plan);
}

int method_render(BusRequest *request) {
    return request_read_xml(request, render);
}

static int submit_new(BusRequest *request, bool launch, bool paused) {
    Candidate *candidate = &request->submission.candidate;
    JobOrder order = order_for(request, NULL);

    int r = candidate_result(candidate, &request->error);
    if (r != 0)
        return r;
    return launch ? job_create(request->core, &order, candidate, paused, &request->error)
                  : job_define(request->core, &order, candidate, &request->error);
}

static int define(BusRequest *request) {
    return submit_new(request, false, false);
}

static int create(BusRequest *request) {
    return submit_new(request, true, false);
}

static int create_paused(BusRequest *request) {
    return submit_new(request, true, true);
}

static int read_new(BusRequest *request, Handler next) {
    request->submission.to_keep = true;
    return request_read_xml(request, next);
}

int method_define(BusRequest *request) {
    return read_new(request, define);
}

int method_create(BusRequest *request) {
    return read_new(request, create);
}

int method_create_paused(BusRequest *request) {
    return read_new(request, create_paused);
}

static int answer_reservation(BusRequest *request) {
    const Reservation *reservation = request->state;

    int r = request_take(request, reservation->result, &reservation->error);
    return r != 0 ? r : answer_guest(request, &reservation->guest);
}

static void reservation_done(void *reservation) {
    error_done(&((Reservation *)reservation)->error);
}

int method_reserve(BusRequest *request) {
    Reservation *reservation = request_new_state(request, sizeof(Reservation), reservation_done);

    if (!reservation)
        return -ENOMEM;
    *reservation = (Reservation){&request->submission, request->arguments.lifetime_sec, request_continue,
                                 .userdata = request};
    request->next = answer_reservation;
    reservation_request(request->core, reservation);
    return 0;
}

int method_renew(BusRequest *request) {
    Guest guest;

    int r = find_own_guest(request, false, &guest);
    if (r == 0)
        r = reservation_renew(request->core, &guest, request->arguments.lifetime_sec, &request->error);
    return r != 0 ? r : answer_guest(request, &guest);
}

static int answer_queued(BusRequest *request, const JobOrder *order) {
    if (order->id == 0)
        return fault(&request->error, -EIO, "the job is under way, but could not be recorded");
    put_number(request_result(request), "job", order->id);
    put_string(request_result(request), "uuid", order->uuid.text);
    return request_answer(request);
}

static int start(BusRequest *request, bool paused, bool queued) {
    Guest guest;

    int r = find_own_guest(request, false, &guest);
    if (r != 0)
        return r;

    JobOrder order = queued ? job_order_for(&guest, &request->caller) : order_for(request, &guest);
    r = job_start(request->core, &order, paused, &request->error);
    return r != 0 || !queued ? r : answer_queued(request, &order);
}

int method_start(BusRequest *request) {
    return start(request, false, false);
}

int method_start_paused(BusRequest *request) {
    return start(request, true, false);
}

int method_queue_start(BusRequest *request) {
    return start(request, false, true);
}

static int answer_gone(BusRequest *request, const Uuid *uuid) {
    int r = put_guest_or_uuid(request, uuid);

    return r != 0 ? r : request_answer(request);
}

/* A reservation is cancelled here and now, whatever state libvirt is in. */
static int stop(BusRequest *request, bool queued) {
    Guest guest;

    int r = find_own_guest(request, true, &guest);
    if (r != 0)
        return r;
    r = reservation_cancel(request->core, &guest, &request->error);
    if (r < 0 || (r == 0 && !queued))
        return r < 0 ? r : answer_gone(request, &guest.uuid);

    JobOrder order = queued ? job_order_for(&guest, &request->caller) : order_for(request, &guest);
    r = r == 0 ? job_note_cancellation(request->core, &order, &request->error)
               : job_stop(request->core, &order, request->arguments.force, request->arguments.timeout_sec,
                          &request->error);
    return r != 0 || !queued ? r : answer_queued(request, &order);
}

int method_stop(BusRequest *request) {
    return stop(request, false);
}

int method_queue_stop(BusRequest *request) {
    return stop(request, true);
}

int method_delete(BusRequest *request) {
    bool force = request->arguments.force;
    Guest guest;
    Uuid uuid;

    /* A control plane that retries names its guest by UUID. A name that is not found is more likely a slip.
     */
    int r = find_own_guest(request, true, &guest);
    if (r == REFUSAL_NOT_FOUND && request->core->link == LINK_UP &&
        uuid_parse(request->arguments.guest, &uuid))
        return answer_gone(request, &uuid);
    if (r != 0)
        return r;

    /* A definition with the same UUID outlasts the reservation, unless force is used. */
    uuid = guest.uuid;
    r = reservation_cancel(request->core, &guest, &request->error);
    if (r == 0 && (!force || (r = ledger_find_guest(request->core->ledger, &uuid, &guest, &request->error)) ==
                                 REFUSAL_NOT_FOUND))
        return answer_gone(request, &uuid);
    if (r < 0)
        return r;

    JobOrder order = order_for(request, &guest);
    return job_delete(request->core, &order, force, &request->error);
}

static int order_for_domain(BusRequest *request, JobOrder *ret) {
    *ret = order_for(request, NULL);
    ret->dry_run = request->arguments.dry_run;
    if (!uuid_parse(request->arguments.uuid, &ret->uuid))
        return refuse(&request->error, REFUSAL_INVALID, "\"%.80s\" is not a UUID; ListDomains gives those",
                      request->arguments.uuid);
    TEXT_COPY(ret->name, ret->uuid.text);
    return 0;
}

int method_adopt(BusRequest *request) {
    JobOrder order;

    int r = order_for_domain(request, &order);
    return r != 0 ? r
                  : job_adopt(request->core, &order, &request->arguments.options,
                              request->arguments.change_firmware, &request->error);
}

int method_disown(BusRequest *request) {
    JobOrder order;

    int r = order_for_domain(request, &order);
    return r != 0 ? r : job_adopt(request->core, &order, NULL, false, &request->error);
}
