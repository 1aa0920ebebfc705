/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/option.h"
#include "lib/base/json-file.h"

/* The options of 'deploy'. A deployment keeps them, for the next 'deploy' and for each 'unlock'. */

extern Option deployment_options;
extern Option image_option, owner_option, mechanism_option, memory_option, vcpus_option, cpu_option,
    disk_option, network_option, ssh_key_option, as_l1_option, asids_option, window_option, trusted_l1_option,
    waive_option;

/* Drops from `kept` those that `forget` names, and then adds those that were given. */
int remembered_update(json_t *kept, const Option *forget, Error *error);
/* Makes the options hold what is kept, and nothing else. */
int remembered_apply(json_t *kept);

int remembered_mechanism(bool *ret_passthrough, Error *error);
