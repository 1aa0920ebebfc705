/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/handlers.h"

#include "daemon/core/tenant-files.h"

typedef struct FileRequest {
    FileJob job;
    FilesHandler *next;
} FileRequest;

static void state_done(void *state) {
    json_decref(((FileRequest *)state)->job.order.result);
}

static void work(Call *call) {
    FileRequest *state = ((BusRequest *)call->userdata)->state;

    call->result = file_job_run(&state->job, &call->error);
}

static int on_worked(BusRequest *request) {
    FileRequest *state = request->state;

    file_job_end(request->core, &state->job);
    if (request->call.result != 0)
        return request_take(request, request->call.result, &request->call.error);
    return state->next(request, state->job.order.result);
}

int request_use_files(BusRequest *request, UploadOperation *operation, FilesHandler *next) {
    const Arguments *arguments = &request->arguments;
    FileRequest *state = request_new_state(request, sizeof(FileRequest), state_done);

    if (!state)
        return -ENOMEM;
    state->next = next;
    state->job = (FileJob){.operation = operation,
                           .order = {.name = arguments->name,
                                     .size = arguments->size,
                                     .offset = arguments->offset,
                                     .data = arguments->data,
                                     .data_size = arguments->data_size}};

    int r = file_job_begin(request->core, &request->caller, arguments->tenant, &state->job, &request->error);
    return r != 0 ? r : request_call(request, (Call){.lane = LANE_FILES, .work = work}, on_worked);
}

static int answer(BusRequest *request, json_t *result) {
    if (result)
        put_json_members(request_result(request), result, "files");
    return request_answer(request);
}

int method_list_files(BusRequest *request) {
    return request_use_files(request, uploads_list, answer);
}

int method_upload(BusRequest *request) {
    return request_use_files(request, uploads_write, answer);
}

int method_create_file(BusRequest *request) {
    return request_use_files(request, uploads_create_blank, answer);
}

int method_remove_file(BusRequest *request) {
    return request_use_files(request, uploads_remove, answer);
}
