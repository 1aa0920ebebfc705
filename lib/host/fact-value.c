/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/fact-value.h"

Support support_read(JsonFile *file, json_t *object, const char *key) {
    bool offered = false;

    json_file_get_bool(file, object, key, &offered);
    return json_is_boolean(json_object_get(object, key)) ? support_if(offered) : SUPPORT_UNKNOWN;
}

void supports_read(JsonFile *file, json_t *object, const char *const *names, Support *ret) {
    json_file_check_keys(file, object, names);
    for (size_t i = 0; names[i]; i++)
        ret[i] = support_read(file, object, names[i]);
}

json_t *supports_to_json(const char *const *names, const Support *supports, bool with_unknown) {
    json_t *object = json_object();

    for (size_t i = 0; names[i]; i++)
        if (supports[i] != SUPPORT_UNKNOWN)
            json_build_member(&object, names[i], json_boolean(supports[i] == SUPPORT_YES));
        else if (with_unknown)
            json_build_member(&object, names[i], json_null());
    return object;
}
