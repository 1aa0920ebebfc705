/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "policy/limits.h"

#define LIMIT_MAX (UINT64_C(1) << 40)

#define QUOTA_NAMES "guests", "asids", "memory_mib", "vcpus", "storage_mib"

const char *const quota_names[] = {QUOTA_NAMES, NULL};

/* A size that has its own unit may go under a name that has none. */
static const char *const size_names[_QUOTA_MAX] = {
    [QUOTA_MEMORY_MIB] = "memory", [QUOTA_STORAGE_MIB] = "storage"};

static void read_size(JsonFile *file, json_t *object, Quota quota, uint64_t *value) {
    const char *in_mib = quota_names[quota], *with_unit = size_names[quota];
    json_t *size = json_object_get(object, with_unit);

    json_file_get_mib(file, object, in_mib, 0, LIMIT_MAX, value);
    if (!size || json_is_null(size))
        return;
    if (*value != QUOTA_UNLIMITED)
        json_file_complain(file, object, with_unit, "\"%s\" and \"%s\" are the same quota; remove one",
                           with_unit, in_mib);
    else if (!json_is_string(size) || text_consists_of(json_string_value(size), "0123456789"))
        json_file_complain(file, object, with_unit,
                           "\"%s\" needs a unit, as in \"8G\"; add one, or use \"%s\"", with_unit, in_mib);
    else
        json_file_get_mib(file, object, with_unit, 0, LIMIT_MAX, value);
}

void quota_read(JsonFile *file, json_t *object, uint64_t ret[static _QUOTA_MAX]) {
    json_file_check_keys(file, object,
                         WORDS(QUOTA_NAMES, size_names[QUOTA_MEMORY_MIB], size_names[QUOTA_STORAGE_MIB]));
    for (Quota quota = 0; quota < _QUOTA_MAX; quota++) {
        ret[quota] = QUOTA_UNLIMITED;
        if (size_names[quota])
            read_size(file, object, quota, &ret[quota]);
        else
            json_file_get_number(file, object, quota_names[quota], 0, LIMIT_MAX, &ret[quota]);
    }
}

json_t *quota_to_json(const uint64_t quota[static _QUOTA_MAX]) {
    json_t *object = json_object();

    for (Quota q = 0; q < _QUOTA_MAX; q++)
        if (quota[q] != QUOTA_UNLIMITED)
            json_build_member(&object, quota_names[q], json_integer((json_int_t)quota[q]));
    return object;
}

static void read_guarantee(JsonFile *file, json_t *object, Pool pool, Guarantee *ret) {
    const char *name = pool_names[pool], *text = member_text(object, name), *sign = strchr(text, '%');

    if ((ret->is_percent = sign != NULL)) {
        ShortText number = short_text("%.*s", (int)MIN_OF(sign - text, 40), text);

        if (sign[1] || !text_trimmed_to_uint64(number.text, 10, &ret->amount) || ret->amount > 100) {
            json_file_complain(file, object, name,
                               "\"%s\" is \"%.40s\"; write a whole percentage up to 100%%", name, text);
            ret->amount = 0;
        }
    } else if (streq(pool_unit(pool), "MiB")) {
        json_file_get_mib(file, object, name, 0, LIMIT_MAX, &ret->amount);
    } else {
        json_file_get_number(file, object, name, 0, LIMIT_MAX, &ret->amount);
    }
}

bool guarantees_read(JsonFile *file, json_t *object, Guarantee ret[static _POOL_MAX]) {
    bool any = false;

    json_file_check_keys(file, object, pool_names);
    for (Pool pool = 0; pool < _POOL_MAX; pool++) {
        read_guarantee(file, object, pool, &ret[pool]);
        any |= ret[pool].amount > 0;
    }
    return any;
}

json_t *guarantees_to_json(const Guarantee guarantees[static _POOL_MAX]) {
    json_t *object = json_object();

    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        if (guarantees[pool].amount > 0)
            json_build_member(&object, pool_names[pool],
                              guarantees[pool].is_percent
                                  ? json_sprintf("%" PRIu64 "%%", guarantees[pool].amount)
                                  : json_integer((json_int_t)guarantees[pool].amount));
    return object;
}

uint64_t guarantee_size(Guarantee guarantee, uint64_t total) {
    if (!guarantee.is_percent)
        return guarantee.amount;
    return total == AMOUNT_UNKNOWN ? 0 : total * guarantee.amount / 100;
}
