/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/string-list.h"

/* The result of rendering a domain. */
typedef struct Rendering {
    char *xml;
    /* Each difference that matters to QEMU. With none, the XML as given already runs the choice. */
    StringList changes;
    StringList warnings;
    bool metadata_changed; /* a change that QEMU never sees */
    bool firmware_changed; /* the guest would boot other firmware, which its disk may not be ready for */
} Rendering;

static inline void rendering_done(Rendering *rendering) {
    free(rendering->xml);
    string_list_done(&rendering->changes);
    string_list_done(&rendering->warnings);
    *rendering = (Rendering){0};
}

static inline bool rendering_differs(const Rendering *rendering) {
    return rendering->changes.count > 0 || rendering->metadata_changed;
}
