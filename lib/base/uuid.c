/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* nsev-hook links this, so it cannot use libsystemd's parser, which also takes fewer forms than libvirt. */

#include "lib/base/uuid.h"

#include <ctype.h>

#include "lib/base/text.h"

bool uuid_parse(const char *text, Uuid *ret) {
    Uuid uuid = {"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"};

    text += strspn(text, WHITESPACE);
    for (char *out = uuid.text; (out = strchr(out, 'x'));) {
        text += strspn(text, "- ");
        if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
            return false;
        *out++ = (char)tolower((unsigned char)*text++);
        *out++ = (char)tolower((unsigned char)*text++);
    }
    if (text[strspn(text, WHITESPACE)] != '\0')
        return false;
    *ret = uuid;
    return true;
}
