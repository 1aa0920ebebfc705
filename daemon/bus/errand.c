/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/errand.h"

#include "daemon/bus/reply.h"

static void errand_free(void *userdata) {
    Errand *errand = userdata;

    if (errand->under_way)
        --*errand->under_way;
    sd_bus_message_unref(errand->request);
    json_decref(errand->result);
    free(errand);
}

static void on_call_done(VirtCall *call) {
    Errand *errand = call->userdata;
    int r = call->result != 0 ? call->result : errand->finish(errand, call);

    if (call->result != 0 && errand->note_failure)
        errand->note_failure(errand, call);
    if (!errand->continued)
        bus_reply(errand->request, r, errand->result, &call->error);
}

int errand_submit(const Errand *errand, VirtVerb verb, const Uuid *uuid, const char *text) {
    _cleanup_free_ Errand *copy = errand->result ? malloc(sizeof(Errand)) : NULL;
    VirtCall *call = copy ? virt_call_new(verb, uuid, text, NULL) : NULL;

    if (!call)
        return -ENOMEM;
    *copy = *errand;
    sd_bus_message_ref(copy->request);
    json_incref(copy->result);
    if (copy->under_way)
        ++*copy->under_way;

    call->done = on_call_done;
    call->userdata = TAKE_PTR(copy);
    call->free_userdata = errand_free;
    virt_worker_submit(errand->manager->worker, call);
    return 0;
}

int errand_continue(Errand *errand, VirtVerb verb, const Uuid *uuid, const char *text,
                    int (*finish)(Errand *, VirtCall *)) {
    errand->finish = finish;

    int r = errand_submit(errand, verb, uuid, text);
    errand->continued = r == 0;
    return r;
}

int errand_add_reply(Errand *errand, VirtCall *call) {
    return json_object_update_new(errand->result, json_loads(call->reply, 0, NULL)) < 0 ? -ENOMEM : 0;
}
