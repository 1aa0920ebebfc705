/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/uuid.h"
#include "lib/domain/launch-security.h"
#include "lib/host/pools.h"
#include "lib/host/target.h"

/* Reads a domain's <qemu:commandline>, which sets up what libvirt has no XML for. */

#define QEMU_NAMESPACE_FAMILY "http://libvirt.org/schemas/domain/qemu/"
#define QEMU_NAMESPACE QEMU_NAMESPACE_FAMILY "1.0"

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

/* The text of the file with a guest's ranges, for -readconfig. */
char *qemu_ranges_format(const Target *target, const RangeSet *ranges);
bool qemu_ranges_parse(const char *text, RangeSet *ret);

/* The QMP command that shows whether a protection is in effect, and whether its reply does. */
const char *qemu_confirm_command(const Target *target, Choice choice);
bool qemu_reply_confirms(const Target *target, Choice choice, bool debug, const char *reply);
