/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/xml.h"
#include "lib/domain/request.h"

/* Whether the domain is nsev's. The hook's scanner must agree with this. */
bool metadata_is_managed(xmlNode *root);
/* The first child of <metadata> that makes it so, whether or not it is a valid request. */
xmlNode *metadata_find_own(xmlNode *root);
void metadata_remove_own(xmlNode *root);
/* The request's <nsev:nested>. */
xmlNode *metadata_find_l1(xmlNode *guest);
/* Its <nsev:xen>. */
xmlNode *metadata_find_xen(xmlNode *guest);

/* Without parsing. If not, the XML has no request, no near miss and nothing left over from rendering. */
bool metadata_may_be_mentioned(const char *xml);
/* Refuses a request that is malformed, or that libvirt would drop. A domain need not have one. */
int metadata_check_request(xmlNode *root, Error *error);

/*
 * Reads the one <nsev:guest>, refusing any form of it that libvirt would drop. Adds the element if there is
 * none, and writes the options into it.
 */
int metadata_read_request(xmlNode *root, const RequestOptions *options, xmlNode **ret_element,
                          Request *ret_request, Error *error);

/*
 * <nsev:rendered>, inside <nsev:guest>, lists what rendering changed, so that it can update or undo that
 * later. A user can forge it, so nothing is admitted because of what it says.
 */
xmlNode *rendered_find(xmlNode *guest);
xmlNode *rendered_ensure(xmlNode *guest);
/* What rendering last wrote for `what`, or NULL. */
const char *rendered_value(xmlNode *guest, const char *what);
/* What the owner had there before, or NULL. */
const char *rendered_original(xmlNode *guest, const char *what);
/* The QEMU arguments that rendering last wrote, joined by spaces, or NULL. */
const char *rendered_arguments(xmlNode *guest);
/* `was` is what the owner had there, if anything. The first one given is kept. */
void rendered_note(xmlNode *guest, const char *what, const char *value, const char *was);
void rendered_forget(xmlNode *guest, const char *what);

/* The owner's <launchSecurity>, set aside where libvirt must not see it. */
#define RENDERED_SET_ASIDE "launch-security"
xmlNode *rendered_set_aside(xmlNode *guest);
