/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/json-file.h"

#include "lib/base/input.h"
#include "lib/base/units.h"

/* A cursor for the pass that runs before jansson, which knows neither comments nor where a value stood. */
typedef struct Scan {
    char *at;
    unsigned line;
} Scan;

static void scan_blank_until(Scan *scan, const char *end) {
    for (; scan->at < end; scan->at++)
        if (*scan->at == '\n')
            scan->line++;
        else
            *scan->at = ' ';
}

/* Skips white space, and turns comments into more of it. */
static void scan_skip_space(Scan *scan) {
    for (;;) {
        const char *end = scan->at + strspn(scan->at, WHITESPACE);

        if (startswith(scan->at, "//"))
            end = strchrnul(scan->at, '\n');
        else if (startswith(scan->at, "/*") && (end = strstr(scan->at + 2, "*/")))
            end += 2;
        if (!end || end == scan->at)
            return;
        scan_blank_until(scan, end);
    }
}

static void scan_skip_scalar(Scan *scan) {
    if (*scan->at++ != '"') {
        scan->at += strcspn(scan->at, WHITESPACE ",:[]{}\"/");
        return;
    }
    while (*scan->at && *scan->at != '\n' && *scan->at != '"')
        scan->at += scan->at[0] == '\\' && scan->at[1] ? 2 : 1;
    scan->at += *scan->at == '"';
}

static int prescan(JsonFile *file, char *text) {
    Scan scan = {.at = text, .line = 1};
    unsigned comma_line = 0; /* if a comma came last */
    int depth = 0;

    file->lines = calloc(strlen(text) + 1, sizeof(unsigned));
    if (!file->lines)
        return -ENOMEM;

    for (scan_skip_space(&scan); *scan.at; scan_skip_space(&scan)) {
        if (comma_line > 0 && strchr("]}", *scan.at))
            return refuse(file->error, REFUSAL_INVALID,
                          "%s:%u: malformed JSON: a comma follows the last item; remove it", file->source,
                          comma_line);
        comma_line = *scan.at == ',' ? scan.line : 0;

        if (strchr("[{", *scan.at)) {
            if (++depth > INPUT_DEPTH_MAX)
                return refuse(
                    file->error, REFUSAL_INVALID,
                    "%s:%u: nested deeper than the limit of %d levels; check that it is the right file",
                    file->source, scan.line, INPUT_DEPTH_MAX);
            file->lines[file->n_lines++] = scan.line;
            scan.at++;
        } else if (strchr("]},:", *scan.at)) {
            depth -= *scan.at == ']' || *scan.at == '}';
            /* What came before a colon was a key, not a value. */
            file->n_lines -= *scan.at == ':' && file->n_lines > 0;
            scan.at++;
        } else {
            file->lines[file->n_lines++] = scan.line;
            scan_skip_scalar(&scan);
        }
    }
    return 0;
}

int json_file_parse(JsonFile *file, const char *source, const char *text, Error *error) {
    _cleanup_free_ char *copy = strdup(text);
    json_error_t cause;

    *file = (JsonFile){.source = source, .error = error};

    int r = copy ? prescan(file, copy) : -ENOMEM;
    if (r != 0)
        return r;

    file->root = json_loads(copy, JSON_REJECT_DUPLICATES, &cause);
    if (!file->root && json_error_code(&cause) == json_error_out_of_memory)
        return -ENOMEM;
    if (!file->root && !copy[strspn(copy, WHITESPACE)])
        return refuse(error, REFUSAL_INVALID,
                      "%s:1: the file is empty; expected an object that begins with \"format\": 1", source);
    if (!file->root)
        return refuse(error, REFUSAL_INVALID, "%s:%d: malformed JSON: %s", source, MAX_OF(cause.line, 1),
                      cause.text);

    json_t *format = json_object_get(file->root, "format");
    if (!format)
        json_file_complain(file, file->root, NULL, "expected an object that begins with \"format\": 1");
    else if (!json_is_number(format))
        json_file_complain(file, file->root, "format", "\"format\" must be the number 1, without quotes");
    else if (json_number_value(format) != 1)
        json_file_complain(file, file->root, "format",
                           "this release reads only \"format\": 1; correct it, or upgrade nsev");
    return file->result;
}

void json_file_done(JsonFile *file) {
    json_decref(file->root);
    free(file->lines);
    *file = (JsonFile){0};
}

/* Counts the values before the wanted one. Members go by parent and key, as true and false are shared. */
static bool locate(json_t *value, const json_t *parent, const char *wanted, size_t *index) {
    const char *key;
    json_t *child;
    size_t i;

    if (value == parent && !wanted)
        return true;
    ++*index;
    json_object_foreach (value, key, child)
        if ((value == parent && streq(key, wanted)) || locate(child, parent, wanted, index))
            return true;
    json_array_foreach (value, i, child)
        if (locate(child, parent, wanted, index))
            return true;
    return false;
}

void json_file_complain(JsonFile *file, json_t *parent, const char *key, const char *format, ...) {
    size_t index = 0;

    file->result = REFUSAL_INVALID;
    if (file->error->reasons.count > ERROR_REASONS_MAX)
        return;
    if (!locate(file->root, parent, key && json_object_get(parent, key) ? key : NULL, &index))
        index = 0;

    _cleanup_free_ char *message = TEXT_FORMAT_REST(format);
    error_add(file->error, "%s:%u: %s", file->source, index < file->n_lines ? file->lines[index] : 1,
              message ? message : format);
}

void json_file_check_keys(JsonFile *file, json_t *object, const char *const *known) {
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value)
        if (!words_contain(known, key))
            json_file_complain(file, object, key, "unknown member \"%.80s\"; %s", key,
                               word_hint(known, key).text);
}

void json_file_require(JsonFile *file, json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);

    if (object && (!value || json_is_null(value)))
        json_file_complain(file, object, key, "\"%s\" is missing; add it", key);
}

static const char *const type_names[] = {
    [JSON_OBJECT] = "an object in {braces}",
    [JSON_ARRAY] = "a list in [brackets]",
    [JSON_STRING] = "a string in \"quotes\"",
    [JSON_TRUE] = "true or false, without quotes",
};

static json_t *get_member(JsonFile *file, json_t *object, const char *key, json_type type) {
    json_t *value = json_object_get(object, key);

    if (!value || json_is_null(value))
        return NULL;
    if (json_typeof(value) == type || (type == JSON_TRUE && json_is_false(value)))
        return value;
    json_file_complain(file, object, key, "\"%s\" must be %s", key, type_names[type]);
    return NULL;
}

json_t *json_file_get_object(JsonFile *file, json_t *object, const char *key) {
    return get_member(file, object, key, JSON_OBJECT);
}

json_t *json_file_get_array(JsonFile *file, json_t *object, const char *key, json_type item_type) {
    json_t *array = get_member(file, object, key, JSON_ARRAY), *item;
    size_t i;

    json_array_foreach (array, i, item)
        if (json_typeof(item) != item_type) {
            json_file_complain(file, object, key, "item %zu of \"%s\" must be %s", i + 1, key,
                               type_names[item_type]);
            return NULL;
        }
    return array;
}

const char *json_file_get_string(JsonFile *file, json_t *object, const char *key) {
    return json_string_value(get_member(file, object, key, JSON_STRING));
}

void json_file_get_bool(JsonFile *file, json_t *object, const char *key, bool *value) {
    json_t *member = get_member(file, object, key, JSON_TRUE);

    if (member)
        *value = json_is_true(member);
}

void json_file_get_number(JsonFile *file, json_t *object, const char *key, uint64_t min, uint64_t max,
                          uint64_t *value) {
    json_t *member = json_object_get(object, key);
    double number = json_number_value(member); /* exact, as every limit is far below 2^53 */

    if (!member || json_is_null(member))
        return;
    if (json_is_number(member) && number >= (double)min && number <= (double)max &&
        number == (double)(uint64_t)number)
        *value = (uint64_t)number;
    else
        json_file_complain(file, object, key,
                           "\"%s\" must be a whole number from %" PRIu64 " to %" PRIu64 ", without quotes",
                           key, min, max);
}

void json_file_get_mib(JsonFile *file, json_t *object, const char *key, uint64_t min, uint64_t max,
                       uint64_t *value) {
    const char *text = json_string_value(json_object_get(object, key));
    uint64_t mib;

    if (!text)
        json_file_get_number(file, object, key, min, max, value);
    else if (!size_parse_mib(text, &mib))
        json_file_complain(file, object, key,
                           "\"%s\" is \"%.40s\"; write a size with a unit, as in \"8G\", or a number of MiB "
                           "without quotes",
                           key, text);
    else if (mib < min || mib > max)
        json_file_complain(file, object, key, "\"%s\" must be from %" PRIu64 " to %" PRIu64 " MiB", key, min,
                           max);
    else
        *value = mib;
}

void json_file_get_text(JsonFile *file, json_t *object, const char *key, char *buffer, size_t size) {
    const char *text = json_file_get_string(file, object, key);

    if (text && (!text_copy(buffer, size, text) || !*text_trim(buffer) || !text_is_printable(buffer)))
        json_file_complain(file, object, key, "\"%s\" must be 1 to %zu bytes, with no control characters",
                           key, size - 1);
}

int json_file_item_word(JsonFile *file, json_t *item, const char *key, const char *const *vocabulary) {
    const char *word = json_string_value(item);
    int i = word_lookup(vocabulary, word);

    if (i < 0)
        json_file_complain(file, item, NULL, "unknown value \"%.80s\" for \"%s\"; %s", word, key,
                           word_hint(vocabulary, word).text);
    return i;
}

int json_file_get_word(JsonFile *file, json_t *object, const char *key, const char *const *vocabulary,
                       int fallback) {
    json_t *member = get_member(file, object, key, JSON_STRING);
    int i = member ? json_file_item_word(file, member, key, vocabulary) : -1;

    return i < 0 ? fallback : i;
}

void json_build_item(json_t **array, json_t *value) {
    if (json_array_append_new(*array, value) < 0)
        json_decref(TAKE_PTR(*array));
}

void json_build_member(json_t **object, const char *key, json_t *value) {
    if (json_object_set_new(*object, key, value) < 0)
        json_decref(TAKE_PTR(*object));
}

json_t *json_hex(uint64_t number) {
    return json_sprintf("0x%" PRIx64, number);
}

json_t *json_from_string_list(const StringList *list) {
    json_t *array = list->failed ? NULL : json_array();

    FOREACH_STRING (item, list)
        json_build_item(&array, json_string(*item));
    return array;
}
