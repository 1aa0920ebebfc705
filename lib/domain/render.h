/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/host/target.h"

typedef struct Rendering {
    char *xml;
    /* Each difference that matters to QEMU. With none, the XML as given already runs the choice. */
    StringList changes;
    StringList warnings;
    bool record_changed; /* or anything else that QEMU never sees */
    bool firmware_changed;
} Rendering;

void rendering_done(Rendering *rendering);

static inline bool rendering_differs(const Rendering *rendering) {
    return rendering->changes.count > 0 || rendering->record_changed;
}

/* Whether the guest would boot other firmware than it did, which its disk may not be ready for. */
static inline bool domain_rendering_changes_firmware(const Rendering *rendering) {
    return rendering->firmware_changed;
}

/*
 * Turns a domain that is fit for `choice` into the XML that runs it. Each step compares what is there with
 * what is needed and edits only a difference, so its own output passes unchanged, even after libvirt has
 * rewritten it. Afterwards only the domain's name, UUID, request and figures may be read.
 */
int domain_render(Domain *domain, const Target *target, Choice choice, Rendering *ret);
