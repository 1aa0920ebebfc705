/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/deploy/deployment.h"

/* Talks to one launch of a deployed guest, through a host that may change or replay anything. */
typedef struct Conversation {
    Deployment *deployment;
    uint64_t launch;
    uint64_t deadline_usec; /* on CLOCK_MONOTONIC */
} Conversation;

/* Waits for the guest's answer, which nothing vouches for. It takes the request over. */
int conversation_ask(const Conversation *conversation, json_t *request, json_t **ret, Error *error);

typedef struct Proof {
    json_t *statement; /* the guest's, set only if every check has passed */
    json_t *result;    /* as from 'nsevctl verify' */
} Proof;

void proof_done(Proof *proof);

/* Challenges the guest, and verifies that it is the launch that the deployment wants. */
int conversation_attest(const Conversation *conversation, Proof *ret, Error *error);
/* Finds now what would keep any launch from being verified, such as a bad option. */
int attestation_check_options(const Deployment *deployment, Error *error);
