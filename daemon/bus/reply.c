/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/reply.h"

#include "daemon/status.h"
#include "lib/base/bus-json.h"

static int reply_result(sd_bus_message *request, json_t *result) {
    _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;

    int r = sd_bus_message_new_method_return(request, &reply);
    if (r >= 0)
        r = bus_append_json(reply, result);
    if (r >= 0)
        r = sd_bus_send(NULL, reply, NULL);
    return MIN_OF(r, 0);
}

/* A caller who has gone changes nothing, so a failure to send is not reported further. */
void bus_reply(sd_bus_message *request, int r, json_t *result, const Error *error) {
    if (r == 0)
        r = result ? reply_result(request, result) : -ENOMEM;
    if (r == 0)
        return;

    _cleanup_free_ char *text = error_text(error, r, "\n");
    sd_bus_reply_method_errorf(request, result_to_error_name(r), "%s", text ? text : "out of memory");
}

/* A guest that is gone, such as a transient one that has stopped, is described by its UUID alone. */
static int describe_outcome(Operation *job, json_t **ret) {
    _cleanup_json_ json_t *result = NULL;
    Guest guest;

    int r = ledger_find_guest(job->manager->ledger, job->uuid.text, &guest, &job->error);
    if (r == 0)
        r = status_of_guest(job->manager, &job->caller, &guest, &result, &job->error);
    else if (r == REFUSAL_NOT_FOUND)
        result = json_pack("{s:s}", "uuid", job->uuid.text);
    if (!result)
        return r < 0 ? r : -ENOMEM;

    if (json_object_set_new(result, "changes", json_from_string_list(&job->changes)) < 0 ||
        json_object_set_new(result, "warnings", json_from_string_list(&job->warnings)) < 0)
        return -ENOMEM;
    *ret = TAKE_PTR(result);
    return 0;
}

void bus_reply_job(Operation *job) {
    _cleanup_json_ json_t *result = NULL;
    int r = job->result != 0 ? job->result : describe_outcome(job, &result);

    bus_reply(job->request, r, result, &job->error);
}
