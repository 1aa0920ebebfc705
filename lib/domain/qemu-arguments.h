/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/launch-security.h"
#include "lib/host/pools.h"

/* Reads a domain's <qemu:commandline>, which sets up what libvirt has no XML for. */

#define QEMU_NAMESPACE_FAMILY "http://libvirt.org/schemas/domain/qemu/"
#define QEMU_NAMESPACE QEMU_NAMESPACE_FAMILY "1.0"

#define QEMU_PROTECTION_OBJECT_ID "nsev0"
#define QEMU_L1_OBJECT_ID "nsev-l1"
#define QEMU_PASSTHROUGH_OBJECT "sev-passthrough-guest,id=" QEMU_PROTECTION_OBJECT_ID ",variant="
#define QEMU_L1_OBJECT "sev-nested,"
/* A rehearsal names what would have been set up in objects that stock QEMU accepts and never uses. */
#define QEMU_STAND_IN_OBJECT "authz-simple,id=" QEMU_PROTECTION_OBJECT_ID ",identity="
#define QEMU_L1_STAND_IN_OBJECT "authz-simple,id=" QEMU_L1_OBJECT_ID ",identity=rehearsal:asids:"

static inline ShortText qemu_stand_in_identity(Choice choice) {
    return short_text("rehearsal:%s:%s", mechanism_names[choice.mechanism], variant_names[choice.variant]);
}

bool qemu_element_is(const xmlNode *node, const char *name);

/* The value of a <qemu:arg>, or NULL for any other element. */
const char *qemu_argument_value(const xmlNode *node);

#define FOREACH_QEMU_ARGUMENT(argument, root)                                       \
    FOREACH_CHILD (_list, root)                                                     \
        FOREACH_CHILD (_item, qemu_element_is(_list, "commandline") ? _list : NULL) \
            for (const char *argument = qemu_argument_value(_item); (argument); (argument) = NULL)

void qemu_arguments_read(xmlNode *root, StringList *ret);
/* The SEV object that a domain's arguments declare, whoever wrote them. */
LaunchSecurity qemu_arguments_security(xmlNode *root);
/* A property of their SNP object, up to the end of its argument; or NULL. */
const char *qemu_arguments_snp_property(xmlNode *root, const char *name);
/* Whether such a value is one of QEMU's spellings of true. It may be NULL. */
bool qemu_property_is_on(const char *value);
/* The passthrough that they set up, or in a rehearsal the protection that they imitate. */
Choice qemu_arguments_choice(xmlNode *root);

/* The ASIDs that they give the guest as an L1. */
L1Grant qemu_arguments_grant(xmlNode *root);
