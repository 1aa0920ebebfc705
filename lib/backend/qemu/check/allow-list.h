/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/macro.h"

/* The domain XML that reaches nothing on the host, as a tree of rules. Whatever it leaves out is refused. */

/* What an element may hold, beyond the children that its rule lists. */
typedef enum Content {
    CONTENT_NONE,
    CONTENT_WORD,   /* letters, digits and ._:+-, so neither a path nor a list of QEMU options */
    CONTENT_TEXT,   /* libvirt passes it to the guest as data, or only stores it */
    CONTENT_OPAQUE, /* libvirt acts on nothing inside */
    CONTENT_TENANT_FILE,
    CONTENT_IMAGE, /* a disk or a layer of one, checked together with its format and source */
    CONTENT_OS,
    CONTENT_LOADER,
    CONTENT_EMULATOR,
    CONTENT_RANDOM_DEVICE,
    CONTENT_ON_EVENT,
} Content;

typedef struct ElementRule {
    const char *names; /* "a|b" */
    /* Separated by spaces. "name" takes any word, "name=a|b" one of those, and "name=*" any text. */
    const char *attributes;
    Content content;
    const struct ElementRule *children; /* ends with a rule that has no names */
    const char *required;               /* an attribute whose default would not be safe */
    bool repeats;
} ElementRule;

extern const ElementRule allowed_domain;

/* What to do about a commonly used element that is not allowed. */
const char *allow_list_remedy(const char *element);
