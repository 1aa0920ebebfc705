/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/request.h"

#include "daemon/core/status.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"

void request_free(BusRequest *request) {
    TAILQ_REMOVE(&request->bus->requests, request, link);
    if (request->state && request->free_state)
        request->free_state(request->state);
    free(request->state);
    candidate_done(&request->submission.candidate);
    error_done(&request->call.error);
    error_done(&request->error);
    sd_bus_slot_unref(request->slot);
    sd_bus_message_unref(request->reply.message);
    sd_bus_message_unref(request->message);
    free(request);
}

void *request_new_state(BusRequest *request, size_t size, void (*done)(void *state)) {
    request->free_state = done;
    return request->state = calloc(1, size);
}

/* A failure to send is ignored: the caller has gone, which does not undo what the call did. */
void request_fail(BusRequest *request, int r) {
    _cleanup_free_ char *text = error_text(&request->error, r, "\n");

    sd_bus_reply_method_errorf(request->message, result_to_error_name(r), "%s",
                               text ? text : "out of memory");
    request_free(request);
}

void request_run(BusRequest *request, Handler handler) {
    int r = handler(request);

    if (r != 0)
        request_fail(request, r);
}

void request_continue(void *userdata) {
    BusRequest *request = userdata;

    request_run(request, request->next);
}

int request_take(BusRequest *request, int r, const Error *error) {
    if (r != 0)
        string_list_extend(&request->error.reasons, &error->reasons);
    return r;
}

static void on_call_done(Call *call) {
    request_continue(call->userdata);
}

int request_call(BusRequest *request, Call call, Handler next) {
    call.done = on_call_done;
    call.userdata = request;
    request->next = next;
    core_submit(request->core, &request->call, call);
    return 0;
}

static void on_waited(void *userdata, const char *stale) {
    BusRequest *request = userdata;

    TEXT_COPY(request->stale, stale ? stale : "");
    request_continue(request);
}

int request_wait(BusRequest *request, double patience_sec, bool ping, Handler next) {
    request->next = next;
    request->waiter = (Waiter){patience_sec, ping, on_waited, .userdata = request};
    reconcile_wait(request->core, &request->waiter);
    return 0;
}

int request_find_guest(BusRequest *request, unsigned flags) {
    int r = status_find_guest(request->core, request->arguments.guest, flags & STRICTLY, &request->guest,
                              &request->error);

    return r != 0 || !(flags & FIND_OWN)
               ? r
               : caller_check_tenant(&request->caller, request->guest.tenant, &request->error);
}

Writer *request_result(BusRequest *request) {
    Writer *writer = &request->reply;

    if (!writer->message && writer->result >= 0) {
        writer->result = sd_bus_message_new_method_return(request->message, &writer->message);
        open_dictionary(writer, NULL);
    }
    return writer;
}

void put_staleness(BusRequest *request) {
    put_bool(request_result(request), "stale", *request->stale);
    put_string(request_result(request), "stale_reason", *request->stale ? request->stale : NULL);
}

int request_answer(BusRequest *request) {
    Writer *writer = request_result(request);

    if (request->method->wait == WAIT_STATUS)
        put_staleness(request);
    close_member(writer, NULL);

    int r = writer->result < 0 ? writer->result : sd_bus_send(NULL, writer->message, NULL);
    if (r < 0)
        return r;
    request_free(request);
    return 0;
}

#define FIELD(name) {#name, offsetof(Arguments, name)}

static const struct {
    const char *name;
    size_t offset;
} fields[] = {
    FIELD(guest),           FIELD(uuid),        FIELD(xml),    FIELD(reason),
    FIELD(policy),          FIELD(nonce),       FIELD(header), FIELD(payload),
    FIELD(cursor),          FIELD(launch),      FIELD(after),  FIELD(job),
    FIELD(lifetime_sec),    FIELD(timeout_sec), FIELD(limit),  FIELD(force),
    FIELD(change_firmware), FIELD(dry_run),     FIELD(enable), FIELD(message),
    FIELD(tenant),          FIELD(name),        FIELD(size),   FIELD(offset),
};

bool guest_from_path(const char *path, Uuid *ret) {
    _cleanup_free_ char *text = NULL;

    return sd_bus_path_decode(path, NSEV_BUS_GUEST_PATH, &text) > 0 && uuid_parse(text, ret);
}

char *guest_path(const Uuid *uuid) {
    char *path = NULL;

    sd_bus_path_encode(NSEV_BUS_GUEST_PATH, uuid->text, &path);
    return path;
}

static int read_options(BusRequest *request) {
    const char *key, *value;

    int r = sd_bus_message_enter_container(request->message, 'a', "{ss}");
    while (r >= 0 && (r = sd_bus_message_read(request->message, "{ss}", &key, &value)) > 0) {
        int field = word_lookup(request_field_names, key);
        const char **place = field >= 0             ? &request->arguments.options.values[field]
                             : streq(key, "source") ? &request->arguments.source
                                                    : NULL;

        if (!place)
            return refuse(&request->error, REFUSAL_INVALID, "unknown option \"%.80s\"; %s", key,
                          word_hint(request_field_names, key).text);
        if (*place)
            return refuse(&request->error, REFUSAL_INVALID,
                          "the option \"%.80s\" is given twice; give it once", key);
        *place = value;
        request->size += strlen(key) + strlen(value);
    }
    if (r >= 0)
        r = sd_bus_message_exit_container(request->message);
    return MIN_OF(r, 0);
}

static int read_data(BusRequest *request) {
    Arguments *arguments = &request->arguments;

    int r = sd_bus_message_read_array(request->message, 'y', &arguments->data, &arguments->data_size);
    request->size += arguments->data_size;
    return MIN_OF(r, 0);
}

static int read_field(BusRequest *request, char type, const char *name) {
    for (size_t i = 0; i < ELEMENTSOF(fields); i++) {
        void *place = (char *)&request->arguments + fields[i].offset;

        if (!streq(fields[i].name, name))
            continue;

        int r = sd_bus_message_read_basic(request->message, type, place);
        if (r > 0 && type == 's')
            request->size += strlen(*(const char **)place);
        return MIN_OF(r, 0);
    }
    return -EINVAL;
}

int arguments_read(BusRequest *request) {
    const char *name = request->method->entry.x.method.names;
    Arguments *arguments = &request->arguments;
    char type;
    int r;

    if (guest_from_path(sd_bus_message_get_path(request->message), &request->path_uuid))
        arguments->guest = request->path_uuid.text;
    for (; (r = sd_bus_message_peek_type(request->message, &type, NULL)) > 0; name += strlen(name) + 1)
        if ((r = type != 'a'           ? read_field(request, type, name)
                 : streq(name, "data") ? read_data(request)
                                       : read_options(request)) != 0)
            return r;

    request->submission = (Submission){&request->caller,
                                       arguments->source ? arguments->source : "xml",
                                       arguments->xml,
                                       &arguments->options,
                                       request->method->flags & KEEP_XML,
                                       request_continue,
                                       .userdata = request};
    return r;
}
