/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/manager.h"

/* A bus request that is answered once the worker has made a call for it. Unlike a job, it changes nothing. */
typedef struct Errand {
    Manager *manager;
    sd_bus_message *request;
    json_t *result;
    unsigned *under_way; /* if set, counts it for as long as the worker has it */
    uint64_t launch;
    /* Completes the result after a call that has succeeded, or passes the errand on with errand_continue().
     */
    int (*finish)(struct Errand *errand, VirtCall *call);
    void (*note_failure)(struct Errand *errand, const VirtCall *call); /* may be NULL */
    bool continued;
} Errand;

/* Takes references of its own to the request and the result. After a failure, the caller has to answer. */
int errand_submit(const Errand *errand, VirtVerb verb, const Uuid *uuid, const char *text);
int errand_continue(Errand *errand, VirtVerb verb, const Uuid *uuid, const char *text,
                    int (*finish)(Errand *, VirtCall *));

/* A `finish` that adds the members of the call's reply to the result. */
int errand_add_reply(Errand *errand, VirtCall *call);
