/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/command.h"
#include "cli/deploy/unlocking.h"
#include "cli/deploy/watch.h"

static OPTION(watch_option, "watch", NULL,
              "Keep running, and unlock each new launch; NAME may be left out for all");

static int open_deployed(const char *name, Deployment *ret, Error *error) {
    int r = deployment_open(name, false, ret, error);

    if (r == 0 && !json_object_get(ret->record, "xml"))
        return refuse(error, REFUSAL_NOT_FOUND, "%s is not deployed now; run 'nsevctl deploy %s'", name,
                      name);
    return r != 0 ? r : unlocking_prepare(ret, error);
}

static int command_unlock(char **operands, json_t **ret, Error *error) {
    _cleanup_(deployment_done) Deployment deployment = NO_DEPLOYMENT;
    _cleanup_json_ json_t *guest = NULL;
    const char *name = operands[0];

    if (!name && !watch_option.value)
        return refuse(error, REFUSAL_INVALID, "name the guest to unlock, or give --watch");

    int r = name ? open_deployed(name, &deployment, error) : 0;
    if (r == 0 && watch_option.value) {
        deployment_done(&deployment);
        return watch_deployments(name, error);
    }
    if (r != 0 || (r = unlocking_show(&deployment, &guest, error)) != 0)
        return r;
    if (!member_is(guest, "state", "running"))
        return refuse(error, REFUSAL_CONFLICT, "%s is not running; 'nsevctl deploy %s' starts and unlocks it",
                      name, name);
    return unlock_guest(&deployment, guest, ret, error);
}

const Command unlock_commands[] = {
    {"unlock", "[NAME]",
     "Attest a rebooted guest, and send its key\n"
     "It uses the host and the checks that were given to 'deploy', and logs each decision.",
     OPTION_LIST(&watch_option, &wait_option), command_unlock, print_unlocked},
    {0},
};
