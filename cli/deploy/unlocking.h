/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/option.h"
#include "cli/deploy/deployment.h"

/* Takes a launch from locked to an SSH login. Each step may be repeated. */

extern Option wait_option;

/* Has the options and the connection follow what the deployment remembers. */
int unlocking_prepare(const Deployment *deployment, Error *error);
uint64_t unlocking_wait_sec(void);
/* What nsevd says of the deployment's guest. */
int unlocking_show(const Deployment *deployment, json_t **ret, Error *error);

/* Attests that guest, sends its key if it is locked, waits for its sshd, and pins its host key. */
int unlock_guest(Deployment *deployment, json_t *guest, json_t **ret, Error *error);
void print_unlocked(json_t *result);
