/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/host/facts.h"

/* Says an SNP <launchSecurity> as properties of QEMU's sev-snp-guest, for hosts where libvirt cannot. */

/* Whether a part of the owner's element has a property. Fitness refuses the others. */
bool snp_properties_carry_attribute(const xmlNode *owner, const xmlAttr *attribute);
bool snp_properties_carry_field(const LaunchSecurity *owner, xmlNode *field);

/* Adds "name=value" items. No value holds a comma or a space, so none can smuggle in another property. */
void snp_properties_build(const Domain *domain, const HostFacts *host, StringList *ret);
