/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/manager.h"
#include "lib/base/hook-protocol.h"

/*
 * Judges XML that the filter has caught on its way into libvirt. Sets `ret_xml` if libvirt is to get other
 * XML. Nothing is claimed.
 */
int intake_judge(Manager *manager, HookEvent event, const char *xml, char **ret_xml, Error *error);

/* Tells the hook and the filter to which names the policy gives a default request. */
int intake_publish_defaults(Manager *manager, Error *error);
