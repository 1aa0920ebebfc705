/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/handlers.h"

#include "daemon/core/tenant-files.h"

static void job_done(void *job) {
    json_decref(((FileJob *)job)->order.result);
}

static void work(Call *call) {
    call->result = file_job_run(((BusRequest *)call->userdata)->state, &call->error);
}

static int answer(BusRequest *request) {
    FileJob *job = request->state;

    file_job_end(request->core, job);
    if (request->call.result != 0)
        return request_take(request, request->call.result, &request->call.error);
    if (job->order.result)
        put_json_members(request_result(request), job->order.result, "files");
    return request_answer(request);
}

static int submit(BusRequest *request, UploadOperation *operation) {
    const Arguments *arguments = &request->arguments;
    FileJob *job = request_new_state(request, sizeof(FileJob), job_done);

    if (!job)
        return -ENOMEM;
    *job = (FileJob){.operation = operation,
                     .order = {.name = arguments->name,
                               .size = arguments->size,
                               .offset = arguments->offset,
                               .data = arguments->data,
                               .data_size = arguments->data_size}};

    int r = file_job_begin(request->core, &request->caller, arguments->tenant, job, &request->error);
    return r != 0 ? r : request_call(request, (Call){.lane = LANE_FILES, .work = work}, answer);
}

int method_list_files(BusRequest *request) {
    return submit(request, uploads_list);
}

int method_upload(BusRequest *request) {
    return submit(request, uploads_write);
}

int method_create_file(BusRequest *request) {
    return submit(request, uploads_create_blank);
}

int method_remove_file(BusRequest *request) {
    return submit(request, uploads_remove);
}
