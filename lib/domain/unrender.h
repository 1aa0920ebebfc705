/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/render.h"

/*
 * Reverses rendering: removes <nsev:guest>, and undoes each listed change that the owner has not edited
 * since. The domain may come from either parser; afterwards only its name and UUID may be read. `changes`
 * gets a line for each edit, and so none if the domain is not nsev's.
 */
int domain_unrender(Domain *domain, char **ret_xml, StringList *changes);
