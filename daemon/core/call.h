/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <sys/queue.h>

#include "daemon/core/candidate.h"

/*
 * The core never blocks. It describes blocking work as a Call, and hands that to its worker, which in
 * nsevd is the thread pool in daemon/libvirt.
 */

typedef enum Verb {
    VERB_NONE, /* there is only `work` to do */
    VERB_CONNECT,
    VERB_PING,
    VERB_DESCRIBE,
    VERB_LIST,
    VERB_GET_CERTIFICATES,
    VERB_DEFINE,
    /* The rest are about a domain that exists. */
    VERB_INSPECT,
    VERB_REDEFINE,
    VERB_UNDEFINE,
    VERB_SET_AUTOSTART,
    VERB_START_PAUSED,
    VERB_RESUME,
    VERB_SUSPEND,
    VERB_SHUTDOWN,
    VERB_REBOOT,
    VERB_RESET,
    VERB_DESTROY,
    VERB_INQUIRE,
    VERB_GET_MEASUREMENT,
    VERB_SET_SECRET,
    VERB_ASK_GUEST,
} Verb;

/* Each lane has threads of its own, so that none can hold up another. */
typedef enum Lane {
    LANE_HYPERVISOR, /* tasks' calls, and every verb but VERB_ASK_GUEST */
    LANE_HOOK,
    LANE_ROOT,
    LANE_USERS,
    LANE_ACCOUNTS, /* looking callers up */
    LANE_REPORT,   /* the Secure Processor's reports on this L1 */
    LANE_GUESTS,   /* waiting for what a guest answers */
    LANE_FILES,    /* tenants' uploads */
    _LANE_MAX,
} Lane;

typedef enum DomainState {
    DOMAIN_ABSENT,
    DOMAIN_INACTIVE,
    DOMAIN_STARTING,
    DOMAIN_RUNNING,
    DOMAIN_PAUSED,
    DOMAIN_STOPPING,
} DomainState;

/* The longest string that libvirt's protocol carries. */
#define DOMAIN_XML_SIZE_MAX (4 * MIB)
#define DOMAIN_OVERSIZED                                                                                        \
    "its XML is over the 4 MiB that libvirt can send, so nsev cannot judge it; define it again with a shorter " \
    "<description> or <metadata>, or delete it"

/* The worker fills in only the XML of each candidate. */
typedef struct DomainInfo {
    DomainState state;
    Candidate stored; /* with its passwords, so that it can be defined again */
    Candidate live;
    Candidate saved; /* that of a managed save, if it was asked for */

    /* XML that is too large for libvirt to send is left out. */
    bool stored_oversized;
    bool live_oversized;
    char *managed_name; /* the name, if the oversized stored XML has a request */
} DomainInfo;

static inline bool domain_is_active(const DomainInfo *info) {
    return info->state > DOMAIN_INACTIVE;
}

static inline void domain_info_done(DomainInfo *info) {
    candidate_done(&info->stored);
    candidate_done(&info->live);
    candidate_done(&info->saved);
    free(info->managed_name);
    *info = (DomainInfo){0};
}

typedef struct HypervisorInfo {
    unsigned long version;
    char *domain_capabilities;
} HypervisorInfo;

typedef struct DomainList {
    StringList uuids;
    StringList names;
} DomainList;

static inline void domain_list_done(DomainList *list) {
    string_list_done(&list->uuids);
    string_list_done(&list->names);
}

/* All bytes here and below are in base64. */
typedef struct Certificates {
    char *pdh;
    char *chain;
    char *cpu0_id;
} Certificates;

typedef struct Measurement {
    char *value;
    unsigned api_major, api_minor, build_id, policy;
} Measurement;

typedef struct SealedSecret {
    char *header;
    char *payload;
} SealedSecret;

typedef struct GuestQuestion {
    const char *message;
    char *answer;
} GuestQuestion;

/* The caller owns a call and all that it points to, but leaves them to the worker until `done` runs. */
typedef struct Call {
    Verb verb;
    Lane lane;
    Uuid uuid;
    /* libvirt's ID for one launch. VERB_START_PAUSED sets it, and VERB_DESTROY ends no other launch. */
    unsigned domain_id;
    union {
        HypervisorInfo *describe;
        DomainList *list;
        Certificates *certificates;
        Measurement *measurement;
        const SealedSecret *secret;
        GuestQuestion *question;
        struct {
            int (*ask)(Inquiry *inquiry); /* one of the hypervisor's members */
            Inquiry *inquiry;
        };
        bool autostart;
        bool discard_saved_state; /* for VERB_UNDEFINE: snapshots, checkpoints and a managed save */
        struct {
            DomainInfo *ret;
            bool with_saved;
            bool may_be_starting; /* though the driver shows it as inactive */
        } inspect;
        struct {
            const char *xml;
            const char *expected; /* VERB_REDEFINE gives REFUSAL_BUSY unless the definition is still this */
        } define;
    };
    void (*work)(struct Call *call); /* optional; runs after the verb, on the same thread */
    void (*done)(struct Call *call); /* runs on the loop */
    void *userdata;

    int result; /* REFUSAL_UNREACHABLE if libvirt went away, and the outcome is not known */
    Error error;
    TAILQ_ENTRY(Call) link;
} Call;
