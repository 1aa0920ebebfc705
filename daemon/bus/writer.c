/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/writer.h"

#include <stdio.h>

#include "lib/base/text.h"

#define TRY(writer, call) ((void)((writer)->result >= 0 && ((writer)->result = (call))))

/* libvirt allows characters in a name that D-Bus forbids, and one would make the whole message fail. */
static void append_string(Writer *writer, const char *text) {
    bool valid = text_is_valid(text);
    _cleanup_free_ char *escaped = valid ? NULL : text_escape_invalid(text);

    TRY(writer, valid || escaped ? sd_bus_message_append_basic(writer->message, 's', valid ? text : escaped)
                                 : -ENOMEM);
}

static void open_entry(Writer *writer, const char *key, const char *signature) {
    if (!key)
        return;
    TRY(writer, sd_bus_message_open_container(writer->message, 'e', "sv"));
    TRY(writer, sd_bus_message_append_basic(writer->message, 's', key));
    TRY(writer, sd_bus_message_open_container(writer->message, 'v', signature));
}

static void close_entry(Writer *writer, const char *key) {
    for (int i = 0; key && i < 2; i++)
        TRY(writer, sd_bus_message_close_container(writer->message));
}

static void open_array(Writer *writer, const char *key, const char *signature) {
    open_entry(writer, key, signature);
    TRY(writer, sd_bus_message_open_container(writer->message, 'a', signature + 1));
}

void open_dictionary(Writer *writer, const char *key) {
    open_array(writer, key, "a{sv}");
}

void open_list(Writer *writer, const char *key) {
    open_array(writer, key, "aa{sv}");
}

void close_member(Writer *writer, const char *key) {
    TRY(writer, sd_bus_message_close_container(writer->message));
    close_entry(writer, key);
}

void put_string(Writer *writer, const char *key, const char *value) {
    if (!value)
        return;
    open_entry(writer, key, "s");
    append_string(writer, value);
    close_entry(writer, key);
}

void put_escaped(Writer *writer, const char *key, const char *text) {
    _cleanup_free_ char *escaped = text_escape(text);

    put_string(writer, key, escaped ? escaped : "");
}

static void put_basic(Writer *writer, const char *key, const char *signature, const void *value) {
    open_entry(writer, key, signature);
    TRY(writer, sd_bus_message_append_basic(writer->message, *signature, value));
    close_entry(writer, key);
}

void put_number(Writer *writer, const char *key, uint64_t value) {
    put_basic(writer, key, "x", &value);
}

void put_bool(Writer *writer, const char *key, bool value) {
    put_basic(writer, key, "b", &(int){value});
}

void put_strings(Writer *writer, const char *key, const StringList *values) {
    TRY(writer, values->failed ? -ENOMEM : 0);
    open_array(writer, key, "as");
    FOREACH_STRING (value, values)
        append_string(writer, *value);
    close_member(writer, key);
}

void put_range(Writer *writer, Range range) {
    char base[32];

    snprintf(base, sizeof(base), "0x%" PRIx64, range.base_mib * MIB);
    put_string(writer, "base", base);
    put_number(writer, "size_mib", range.size_mib);
}

void put_ranges(Writer *writer, const char *key, const RangeSet *ranges) {
    IN_LIST (writer, key)
        for (size_t i = 0; i < ranges->count; i++)
            IN_DICTIONARY (writer, NULL)
                put_range(writer, ranges->items[i]);
}

void put_protection(Writer *writer, const char *key, Protection protection) {
    IN_DICTIONARY (writer, key)
        for (Asset asset = 0; asset < _ASSET_MAX; asset++)
            IN_DICTIONARY (writer, asset_names[asset])
                for (Party party = 0; party < _PARTY_MAX; party++)
                    put_bool(writer, party_names[party], protection_holds(protection, asset, party));
}

void put_json(Writer *writer, const char *key, json_t *value, bool holds_dictionaries) {
    if (json_is_object(value)) {
        IN_DICTIONARY (writer, key)
            put_json_members(writer, value, NULL);
    } else if (json_is_array(value)) {
        open_array(writer, key, holds_dictionaries ? "aa{sv}" : "as");
        FOREACH_ELEMENT (item, value)
            put_json(writer, NULL, item, false);
        close_member(writer, key);
    } else if (json_is_integer(value)) {
        put_number(writer, key, (uint64_t)json_integer_value(value));
    } else if (json_is_boolean(value)) {
        put_bool(writer, key, json_is_true(value));
    } else {
        put_string(writer, key, json_string_value(value));
    }
}

void put_json_members(Writer *writer, json_t *object, const char *dictionaries) {
    const char *key;
    json_t *value;

    TRY(writer, object ? 0 : -ENOMEM);
    json_object_foreach (object, key, value)
        put_json(writer, key, value, streq_ptr(key, dictionaries));
}
