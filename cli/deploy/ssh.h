/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/deploy/deployment.h"

/* What makes 'ssh GUEST' reach only the attested guest. */

/* The deployment's own public key and those in `files`, one on each line. */
int ssh_read_public_keys(const Deployment *deployment, const StringList *files, char **ret, Error *error);

/* Refuses a name that already means another machine in the user's configuration. */
int ssh_check_name(const char *name, const char *host, Error *error);

/* The key must come from a verified report. The address may be anybody's word. */
int ssh_pin(const Deployment *deployment, const char *host_key, const char *address, const char *host,
            Error *error);
void ssh_forget_address(const Deployment *deployment);
