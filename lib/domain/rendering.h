/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"

/* The result of rendering a domain. */
typedef struct Rendering {
    char *xml;
    /* Each difference that matters to the hypervisor. With none, the XML as given already runs the choice. */
    StringList changes;
    StringList warnings;
    bool metadata_changed; /* a change that the hypervisor never sees */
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

/* The first step of every rendering: says in <nsev:rendered> what it is for. */
void rendering_note_choice(Domain *domain, const Target *target, Choice choice, Rendering *rendering);
/* The last step of undoing one: removes <nsev:guest>, and formats what is left. */
int rendering_remove_request(Domain *domain, char **ret_xml, StringList *changes);
