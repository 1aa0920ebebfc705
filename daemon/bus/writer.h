/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <systemd/sd-bus.h>

#include "lib/base/json-file.h"
#include "lib/host/range.h"
#include "policy/protection.h"

/*
 * Results cross the bus as a{sv}, so that later releases can add members. A writer remembers its first
 * failure, so a run of calls needs one check.
 */
typedef struct Writer {
    sd_bus_message *message;
    int result;
} Writer;

/* D-Bus has no null, so NULL leaves the member out. */
void put_string(Writer *writer, const char *key, const char *value);
/* For text that may hold anything, such as the name of a domain that nsev does not manage. */
void put_escaped(Writer *writer, const char *key, const char *text);
void put_number(Writer *writer, const char *key, uint64_t value);
void put_bool(Writer *writer, const char *key, bool value);
void put_strings(Writer *writer, const char *key, const StringList *values);
void put_ranges(Writer *writer, const char *key, const RangeSet *ranges);
void put_protection(Writer *writer, const char *key, Protection protection);
/* The members of one range. */
void put_range(Writer *writer, Range range);
void put_json(Writer *writer, const char *key, json_t *value, bool holds_dictionaries);
/* Writes each member of a JSON object. Its member named `dictionaries`, if any, is written as aa{sv}. */
void put_json_members(Writer *writer, json_t *object, const char *dictionaries);

/* Each opens an a{sv} or an aa{sv}. With no key, it is an item of a list, or a whole result. */
void open_dictionary(Writer *writer, const char *key);
void open_list(Writer *writer, const char *key);
void close_member(Writer *writer, const char *key);

/* Each wraps the next statement in an open and a close. `once` is named by line, so that they can nest. */
#define WITHIN(open, writer, key, once) \
    for (bool once = (open(writer, key), true); (once); (once) = (close_member(writer, key), false))
#define ONCE_(line) once_##line
#define ONCE(line) ONCE_(line)
#define IN_DICTIONARY(writer, key) WITHIN(open_dictionary, writer, key, ONCE(__LINE__))
#define IN_LIST(writer, key) WITHIN(open_list, writer, key, ONCE(__LINE__))
