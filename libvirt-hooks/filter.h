/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <dlfcn.h>
#include <libvirt/libvirt.h>

#include "lib/base/error.h"
#include "lib/base/hook-protocol.h"

#define _exported_ __attribute__((visibility("default")))
/* libvirt's own definition of a function that this library wraps. */
#define NEXT(function) FUNCTION_IN(RTLD_NEXT, function)

/* A call to libvirt failed, and its own error stands. */
#define LIBVIRT_FAILED (-ECANCELED)

/* Makes the reasons the error of the call under way, if there is a failure. Returns whether there is none. */
bool filter_report(int r, const Error *error);

bool connection_is_read_only(virConnectPtr connection);

bool definition_has_request(virDomainPtr domain);
/* With its passwords, so that it can be defined again. A read-only connection is denied that. */
char *definition_read(virDomainPtr domain);
/* Gives REFUSAL_BUSY, with no reason, if the definition is no longer as expected. */
int definition_replace(virDomainPtr domain, const char *expected, const char *xml);

/* Gives REFUSAL_UNREACHABLE if nsevd did not judge. Sets `ret_xml` only if nsevd changed the XML. */
int filter_ask(HookEvent event, const char *xml, char **ret_xml, Error *error);
/* The same, but passes the XML on if nsevd is down. The hook then keeps it from starting. */
int filter_render(HookEvent event, const char *xml, char **ret_xml, Error *error);
