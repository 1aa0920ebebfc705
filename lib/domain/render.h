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

/* The QEMU arguments that a guest needs. None, if libvirt can set everything up. */
void qemu_arguments_build(const Target *target, Choice choice, const Domain *domain, StringList *ret);

/* Whether those can express this part of the owner's SNP <launchSecurity>. */
bool snp_properties_carry_attribute(const xmlNode *owner, const xmlAttr *attribute);
bool snp_properties_carry_field(const LaunchSecurity *owner, xmlNode *field);
