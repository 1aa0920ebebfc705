/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"

/* The QEMU arguments that a guest needs. None, if libvirt can set everything up. */
void qemu_arguments_build(const Target *target, Choice choice, const Domain *domain, StringList *ret);

/* Whether those can express this part of the owner's SNP <launchSecurity>. */
bool snp_properties_carry_attribute(const xmlNode *owner, const xmlAttr *attribute);
bool snp_properties_carry_field(const LaunchSecurity *owner, xmlNode *field);
