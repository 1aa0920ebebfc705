/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/bus-json.h"

static int read_basic(sd_bus_message *message, char type, json_t **ret) {
    union {
        const char *string;
        int64_t integer;
        int boolean;
    } value;

    if (type != 's' && type != 'x' && type != 'b')
        return -EBADMSG;

    int r = sd_bus_message_read_basic(message, type, &value);
    if (r <= 0)
        return r < 0 ? r : -EBADMSG;
    *ret = type == 's'   ? json_string(value.string)
           : type == 'x' ? json_integer(value.integer)
                         : json_boolean(value.boolean);
    return *ret ? 0 : -ENOMEM;
}

static int read_item(sd_bus_message *message, json_t *container) {
    const char *key = NULL;
    json_t *value = NULL;
    int r;

    if (json_is_array(container)) {
        r = bus_read_json(message, &value);
        return r < 0 ? r : json_array_append_new(container, value) < 0 ? -ENOMEM : 0;
    }

    r = sd_bus_message_enter_container(message, 'e', "sv");
    if (r >= 0)
        r = sd_bus_message_read(message, "s", &key);
    if (r >= 0)
        r = bus_read_json(message, &value);
    if (r >= 0 && json_object_set_new(container, key, value) < 0)
        r = -ENOMEM;
    return r < 0 ? r : sd_bus_message_exit_container(message);
}

int bus_read_json(sd_bus_message *message, json_t **ret) {
    _cleanup_json_ json_t *value = NULL;
    const char *contents;
    char type;

    int r = sd_bus_message_peek_type(message, &type, &contents);
    if (r <= 0)
        return r < 0 ? r : -EBADMSG;
    if (type != 'a' && type != 'v')
        return read_basic(message, type, ret);

    if (type == 'a' && !(value = contents[0] == '{' ? json_object() : json_array()))
        return -ENOMEM;
    r = sd_bus_message_enter_container(message, type, contents);
    while (r >= 0 && (r = sd_bus_message_at_end(message, false)) == 0)
        r = type == 'v' ? bus_read_json(message, &value) : read_item(message, value);
    if (r >= 0)
        r = sd_bus_message_exit_container(message);
    if (r < 0)
        return r;
    *ret = TAKE_PTR(value);
    return 0;
}
