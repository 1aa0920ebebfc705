/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <sys/queue.h>

#include "lib/base/error.h"
#include "lib/base/uuid.h"

typedef enum VirtVerb {
    VIRT_CONNECT,
    VIRT_PING,
    VIRT_DESCRIBE, /* -> version, and the domain capabilities in reply */
    VIRT_LIST,     /* -> uuids, names */
    VIRT_INSPECT,  /* -> info */
    VIRT_DEFINE,   /* text is the XML */
    VIRT_REDEFINE, /* the same, but REFUSAL_BUSY unless the definition is still `expected` */
    VIRT_UNDEFINE,
    VIRT_START_PAUSED,
    VIRT_RESUME,
    VIRT_SHUTDOWN,
    VIRT_DESTROY,
    VIRT_MONITOR,      /* text is a QMP command -> reply */
    VIRT_END_AT_RESET, /* the same, after telling QEMU to exit where it would reset the guest */
    VIRT_QUESTION,   /* text is an object of QMP commands -> reply, with what QEMU returned for those that it
                        took */
    VIRT_PLATFORM,   /* -> its SEV certificates in reply */
    VIRT_EXAMINE,    /* text is a launch's record -> reply, with the files' hashes and the measurement */
    VIRT_SET_SECRET, /* text is the packet */
    VIRT_READ_FILES, /* needs no libvirt; text is a foreseen record -> reply, with hashes; names, files not
                        found */
    VIRT_L1_REPORT,  /* needs no libvirt; text is the report data in hex -> reply */
} VirtVerb;

/* A member that VIRT_EXAMINE checks and removes: the stamp that the files had before the launch. */
#define EXAMINE_STAMP "stamp"

/* The longest string that libvirt's protocol carries. */
#define VIRT_STRING_MAX (4 * MIB)
#define DOMAIN_OVERSIZED                                                                                        \
    "its XML is over the 4 MiB that libvirt can send, so nsev cannot judge it; define it again with a shorter " \
    "<description> or <metadata>, or delete it"

typedef enum VirtState {
    VIRT_ABSENT,
    VIRT_INACTIVE,
    VIRT_STARTING,
    VIRT_RUNNING,
    VIRT_PAUSED,
    VIRT_STOPPING,
} VirtState;

typedef struct VirtInfo {
    VirtState state;
    char *stored_xml; /* if persistent; with its passwords, so that it can be defined again */
    char *live_xml;   /* if active */

    /* libvirt can hold XML that is too large for it to send. Then the call is refused, with these set. */
    bool stored_oversized;
    bool live_oversized;
    char *managed_name; /* if the stored XML is such, and has a request */
} VirtInfo;

static inline bool virt_is_active(const VirtInfo *info) {
    return info->state > VIRT_INACTIVE;
}

static inline bool virt_is_oversized(const VirtInfo *info) {
    return info->stored_oversized || info->live_oversized;
}

/* One request to the libvirt worker. The worker owns it from submission until `done` has returned. */
typedef struct VirtCall {
    VirtVerb verb;
    Uuid uuid;
    char *text;
    char *expected;
    void (*then)(struct VirtCall *call); /* optional; more work that may block, on the same thread */
    void (*done)(struct VirtCall *call); /* runs on the loop */
    void *userdata;
    void (*free_userdata)(void *userdata); /* optional; runs on the loop too */

    int result; /* -ENOTCONN if libvirt went away, and the outcome is not known */
    Error error;
    VirtInfo info;
    StringList uuids;
    StringList names;
    unsigned long version;
    char *reply;

    TAILQ_ENTRY(VirtCall) link;
} VirtCall;

/* Copies `text` and `expected`, which may be NULL. */
VirtCall *virt_call_new(VirtVerb verb, const Uuid *uuid, const char *text, const char *expected);
void virt_call_free(VirtCall *call);

/* Blocks for as long as libvirt likes: only for the worker's threads. */
struct _virConnect;
void virt_call_run(VirtCall *call, struct _virConnect *connection);
/* Turns the thread's last libvirt error into a result. */
int virt_failure(struct _virConnect *connection, Error *error);
