/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/domain/rendering.h"

/*
 * Turns a domain that is fit for `choice` into the XML that runs it. Each step compares what is there with
 * what is needed and edits only a difference, so its own output passes unchanged, even after libvirt has
 * rewritten it. Afterwards only the domain's name, UUID, request and figures may be read.
 */
int domain_render(Domain *domain, const Target *target, Choice choice, Rendering *ret);
