/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/bus-json.h"

#include "lib/base/text.h"

/* A member has one type even when its list is empty, so lists of dictionaries go by name. */
static const char *const dictionary_lists[] = {"domains", "effect", "events",  "gpa", "guests",
                                               "pools",   "ranges", "windows", NULL};

static const char *signature_of(const char *key, const json_t *value) {
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        return "a{sv}";
    case JSON_ARRAY:
        return word_lookup(dictionary_lists, key) >= 0 ? "aa{sv}" : "as";
    case JSON_STRING:
        return "s";
    case JSON_INTEGER:
        return "x";
    default:
        return "b";
    }
}

/* libvirt allows characters in a name that would fail the whole message. */
static int append_string(sd_bus_message *message, const char *text) {
    if (text_is_valid(text))
        return sd_bus_message_append_basic(message, 's', text);

    _cleanup_free_ char *escaped = text_escape_invalid(text);
    return escaped ? sd_bus_message_append_basic(message, 's', escaped) : -ENOMEM;
}

static int append_value(sd_bus_message *message, const char *signature, json_t *value) {
    json_t *item;
    size_t i;

    if (json_is_object(value))
        return bus_append_json(message, value);
    if (json_is_string(value))
        return append_string(message, json_string_value(value));
    if (json_is_integer(value))
        return sd_bus_message_append_basic(message, 'x', &(int64_t){json_integer_value(value)});
    if (!json_is_array(value))
        return sd_bus_message_append_basic(message, 'b', &(int){json_is_true(value)});

    int r = sd_bus_message_open_container(message, 'a', signature + 1);
    json_array_foreach (value, i, item)
        if (r >= 0)
            r = append_value(message, signature + 1, item);
    return r < 0 ? r : sd_bus_message_close_container(message);
}

int bus_append_json_member(sd_bus_message *message, const char *key, json_t *value) {
    return append_value(message, signature_of(key, value), value);
}

static int append_member(sd_bus_message *message, const char *key, json_t *value) {
    const char *signature = signature_of(key, value);

    int r = sd_bus_message_open_container(message, 'e', "sv");
    if (r >= 0)
        r = sd_bus_message_append_basic(message, 's', key);
    if (r >= 0)
        r = sd_bus_message_open_container(message, 'v', signature);
    if (r >= 0)
        r = append_value(message, signature, value);
    if (r >= 0)
        r = sd_bus_message_close_container(message);
    return r < 0 ? r : sd_bus_message_close_container(message);
}

int bus_append_json(sd_bus_message *message, json_t *object) {
    const char *key;
    json_t *value;

    int r = sd_bus_message_open_container(message, 'a', "{sv}");
    json_object_foreach (object, key, value)
        if (r >= 0 && !json_is_null(value))
            r = append_member(message, key, value);
    if (r >= 0)
        r = sd_bus_message_close_container(message);
    return MIN_OF(r, 0);
}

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
