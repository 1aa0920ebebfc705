/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/domain/rendering.h"

/*
 * Edits a compatible domain into the XML that runs it with `choice`. Each step changes only what differs, so
 * rendering the output again changes nothing, even after libvirt has rewritten it. Afterwards only the
 * domain's name, UUID, request and size may be read.
 */
int domain_render(Domain *domain, const Target *target, Choice choice, Rendering *ret);

/*
 * Reverses rendering: removes <nsev:guest>, and undoes each listed change that the owner has not edited
 * since. The domain may come from either parser; afterwards only its name and UUID may be read. `changes`
 * gets a line for each edit, and so none if the domain is not nsev's.
 */
int domain_unrender(Domain *domain, char **ret_xml, StringList *changes);
