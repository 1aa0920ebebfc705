/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"

/* The parts of an L1's request that libvirt has elements for. The rest are QEMU arguments. */

/* The kernel's command line, with `request`'s windows in place of any that were rendered before. */
char *l1_command_line(const Domain *domain, const L1Request *request);

/* Whether <hugepages> is as rendering added it, and not the owner's. */
bool l1_huge_pages_are_rendered(const Domain *domain);

/* Adds what `request` needs, and takes back what it needs no more. */
int l1_render(Domain *domain, const L1Request *request, StringList *changes);
