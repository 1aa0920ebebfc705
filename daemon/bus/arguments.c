/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/arguments.h"

#include "lib/base/paths.h"
#include "lib/base/text.h"

#define FIELD(name) {#name, offsetof(Arguments, name)}

static const struct {
    const char *name;
    size_t offset;
} fields[] = {
    FIELD(guest),           FIELD(uuid),        FIELD(xml),    FIELD(reason),
    FIELD(policy),          FIELD(nonce),       FIELD(header), FIELD(payload),
    FIELD(cursor),          FIELD(launch),      FIELD(after),  FIELD(job),
    FIELD(lifetime_sec),    FIELD(timeout_sec), FIELD(limit),  FIELD(force),
    FIELD(change_firmware), FIELD(dry_run),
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
        if ((r = type == 'a' ? read_options(request) : read_field(request, type, name)) != 0)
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
