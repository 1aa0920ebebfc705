/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Takes the place of nsev-init's agent, for a baseline that is neither attested nor unlocked. */

#include "guest/agent.h"
#include "guest/grant.h"
#include "lib/base/file.h"

int agent_run(_unused_ Progress *progress, int grants, Error *error) {
    static Grant grant = {.hostname = "web"};
    _cleanup_blob_ Blob key = {0};

    int r = blob_read("/disk.key", &key, error);
    if (r != 0)
        return r;
    memcpy(grant.key.bytes, key.bytes, MIN_OF(key.size, sizeof(grant.key.bytes)));
    r = fd_write_all(grants, &grant, sizeof(grant));
    /* To return is to fail, and no signal comes before the guest shuts down. */
    return r != 0 ? r : pause();
}
