/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/paths.h"
#include "lib/base/uuid.h"

/*
 * One message a connection, from nsev-hook or the filter to nsevd: a HookHeader, then the domain's XML for
 * all but HOOK_STARTED and HOOK_RELEASE, which are also not answered. An answer is one verdict byte, and then
 * text up to the end of the stream: the reasons for a veto, or for the filter any XML that replaces what it
 * sent.
 */
#define HOOK_SOCKET_PATH NSEV_RUNTIME_DIR "/hook.sock"

/*
 * During an upgrade or a rollback, the hook and nsevd are of different releases. So every nsevd serves every
 * version up to its own, and ignores an event that it does not know. The version rises only where an earlier
 * nsevd must not act on a message, and is always its first four bytes. That nsevd answers with a fault.
 */
#define HOOK_PROTOCOL_VERSION 1

/* nsevd publishes its hook_timeout_ms setting here, because the hook reads no JSON. */
#define HOOK_TIMEOUT_PATH NSEV_RUNTIME_DIR "/hook-timeout-ms"
#define HOOK_TIMEOUT_DEFAULT_MS 2000

typedef enum HookEvent {
    HOOK_PREPARE = 1,
    HOOK_STARTED,
    HOOK_RELEASE,
    /* From the filter, with no UUID in the header. */
    HOOK_DEFINE,
    HOOK_CREATE,
    HOOK_START,
    HOOK_EDIT_RUNNING,
} HookEvent;

/* What messages call XML that the filter has caught. */
#define FILTER_XML_SOURCE "xml"

typedef struct HookHeader {
    uint32_t version;
    uint32_t event;
    uint32_t xml_size;
    char uuid[UUID_LENGTH];
} HookHeader;

#define HOOK_VERDICT_ALLOW 'A'
#define HOOK_VERDICT_VETO 'V'
/* nsevd could not judge. The hook then acts as if nsevd were down. */
#define HOOK_VERDICT_FAULT 'F'
