/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/session.h"

/*
 * A session is bound to a policy, so the domain must state its own. This gives it a <launchSecurity> if it
 * has none, for SEV-ES unless it asks for SEV.
 */
int session_domain_prepare(const char *source, Domain *domain, LaunchSecurity *ret, Error *error);

/* Puts a session in that element, in place of any other. Afterwards the domain may only be freed. */
int session_domain_format(Domain *domain, const Session *session, char **ret_xml);
