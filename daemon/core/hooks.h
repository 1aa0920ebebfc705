/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"
#include "lib/base/blob.h"
#include "lib/base/hook-protocol.h"

/* Handles messages from nsev-hook and the filter, without ever waiting for libvirt. */

/* One message that needs an answer. The caller fills in the event, the UUID and the candidate's XML. */
typedef struct HookQuestion {
    HookEvent event;
    Uuid uuid;
    Candidate candidate;
    void (*ready)(void *userdata);
    void *userdata;

    HexText stamp;
    const Target *target;
    Call call;
} HookQuestion;

/* Reads and checks the XML, and then runs `ready`. */
void hook_examine(Core *core, HookQuestion *question);
/*
 * For HOOK_PREPARE, claims what the XML needs or refuses it. For the filter, claims nothing, and sets
 * `ret_xml` if libvirt is to get other XML.
 */
int hook_answer(Core *core, HookQuestion *question, char **ret_xml, Error *error);

void hook_started(Core *core, const Uuid *uuid);
void hook_released(Core *core, const Uuid *uuid);
/* QEMU reset a guest in place, before nsevd told it to exit on reset. ES and SNP count that as a launch. */
void hook_reset(Core *core, const Uuid *uuid);
