/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/host/target.h"

/* All that nsev says to QEMU directly, and hears from it, where libvirt has no words. */

#define QEMU_NAMESPACE_FAMILY "http://libvirt.org/schemas/domain/qemu/"
#define QEMU_NAMESPACE QEMU_NAMESPACE_FAMILY "1.0"

#define QEMU_L1_OBJECT_ID "nsev-l1"

bool qemu_element_is(const xmlNode *node, const char *name);

/* Whether the guest has address ranges, which are decided at launch and reach QEMU through a file. */
bool choice_has_ranges(Choice choice);

void qemu_arguments_build(const Target *target, Choice choice, const Domain *domain, StringList *ret);
void qemu_arguments_read(xmlNode *root, StringList *ret);
/* The SEV object that a domain's arguments declare, be they nsev's or not. */
LaunchSecurity qemu_arguments_security(xmlNode *root);
/* A property of their SNP object, up to the end of its argument; or NULL. */
const char *qemu_arguments_snp_property(xmlNode *root, const char *name);
/* Whether such a value is one of QEMU's spellings of true. It may be NULL. */
bool qemu_property_is_on(const char *value);
/* The passthrough that they set up, or the protection that they stand in for. */
Choice qemu_arguments_choice(xmlNode *root);

/* What they give the guest as an L1, but for its huge pages. */
L1Grant qemu_arguments_grant(xmlNode *root);

char *qemu_ranges_path(const Uuid *uuid);
/* The text of that file, for -readconfig. */
char *qemu_ranges_format(const Target *target, const RangeSet *ranges);
bool qemu_ranges_parse(const char *text, RangeSet *ret);

/* The QMP command that shows whether a protection is in effect, and the judge of its reply. */
const char *qemu_confirm_command(const Target *target, Choice choice);
bool qemu_reply_confirms(const Target *target, Choice choice, bool debug, const char *reply);
