/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/choice.h"
#include "lib/base/json-file.h"
#include "lib/base/uuid.h"
#include "lib/host/range.h"

/* What a back end fills in. The back ends themselves are in lib/backend, above the types that they work on.
 */

#define BACKENDS_MAX 16
/* Where a kernel with nsev's patches describes the L1 that it runs in. */
#define NESTED_SYSFS "/sys/kernel/nested_sev"

/* Why a host cannot offer something. Zeroed, there is no obstacle. */
typedef struct Obstacle {
    const char *problem;
    const char *remedy;
} Obstacle;

struct Compatibility;
struct Domain;
struct Probe;
struct ProbeInputs;
struct Rendering;
struct Settings;
struct Target;

/* A question about a running guest. It is asked on a worker thread, and so may block. */
typedef struct Inquiry {
    const struct Target *target;
    /* Sends a command to the guest's QEMU monitor, if it has one. */
    int (*monitor)(void *guest, const char *command, char **ret_reply);
    void *guest;
    int (*cpu_time)(void *guest, uint64_t *ret_nsec);
    Error *error;
    unsigned id; /* the hypervisor's number for this launch */

    Choice choice; /* to confirm */
    bool debug, confirmed;
    char *answer; /* for people */

    json_t *asked; /* to confirm or observe; see lib/domain/runtime-check.h */
    RangeSet ranges;
    json_t *rows;

    const char *terminal; /* for holds_terminal */
    bool yes;             /* its answer, or that of has_run */
} Inquiry;

static inline void inquiry_done(Inquiry *inquiry) {
    free(inquiry->answer);
    json_decref(inquiry->asked);
    json_decref(inquiry->rows);
}

/* The driver in libvirt that runs a hypervisor's guests. */
typedef struct LibvirtDriver {
    const char *name; /* as in the directory of its hooks */
    const char *uri, *definitions_dir;
    const char *socket_uri;            /* how a URI begins that names a socket on this machine */
    const char *daemon;                /* that runs it where libvirtd does not */
    const char *domain_type, *machine; /* whose capabilities to ask for */
    bool has_qemu_monitor;
    bool has_snapshots; /* and firmware variables and TPM state, which an undefine has to be told about */
    /* A domain shows as inactive while it starts, and a start can fail with no hook or event to say so. */
    bool hides_starts;
    bool reboots_anew; /* a reboot is a new domain, which goes through the hooks again */
} LibvirtDriver;

/* All that differs between hypervisors. Several stacks may share one. */
typedef struct Hypervisor {
    bool encrypts;
    const char *unconfirmed_evidence; /* a guest's "evidence" until its protection is confirmed */
    const LibvirtDriver *driver;

    /* Optional, for a hypervisor that hides from the kernel how the machine is encrypted. */
    void (*find_own_variant)(struct Probe *probe, const struct ProbeInputs *inputs);
    /* Finds what the host offers. The probe has its readings and its stack already. */
    void (*probe)(struct Probe *probe, const struct ProbeInputs *inputs, const struct Settings *settings);

    /* Finds what cannot work with encryption, for each choice. It may read the guest's files. */
    int (*check)(const struct Domain *domain, const struct Target *target, struct Compatibility *ret);
    int (*check_live_devices)(const struct Domain *domain, const struct Target *target, Choice choice,
                              StringList *ret_problems);
    int (*check_confined)(const struct Domain *domain, const struct Target *target, Error *error);

    /* Edits a compatible domain into the XML that runs it with `choice`, and back. */
    int (*render)(struct Domain *domain, const struct Target *target, Choice choice, struct Rendering *ret);
    int (*unrender)(struct Domain *domain, char **ret_xml, StringList *changes);
    /* The protection that the XML would set up if it were run as it is. */
    Choice (*read_choice)(const struct Domain *domain, const struct Target *target);
    ShortText (*format_range)(uint64_t base, uint64_t size); /* for the file of a guest's ranges */

    int (*confirm)(Inquiry *inquiry);
    int (*observe)(Inquiry *inquiry);
    /* Whether a paused guest has run at all since its launch. */
    int (*has_run)(Inquiry *inquiry);
    /* Whether the guest is at the other end of that pseudo-terminal now. */
    int (*holds_terminal)(Inquiry *inquiry);
    /* Optional. Why the guest's last launch failed, or NULL. One from before `since_usec` does not count. */
    char *(*first_error)(const char *name, const Uuid *uuid, uint64_t since_usec);
} Hypervisor;

typedef struct BackendMarker {
    const char *path, *description;
} BackendMarker;

typedef struct Backend {
    const char *name;
    const Hypervisor *hypervisor;
    const struct Backend *rehearsal; /* launches its guests without encryption */

    /* Probe. A host has this stack if it has one of the marker files, whose list ends with a zeroed one. */
    BackendMarker markers[3];
    Obstacle (*variant_obstacle)(Variant wanted, Variant hosts_own);
    bool nested_interface; /* L0 provides the variant, the ASIDs and the RMP, as NESTED_SYSFS says */
    bool real_firmware;    /* /dev/sev is the Secure Processor, and not L0's imitation */
    bool can_be_l0;
    bool passthrough;
    bool paravirtual; /* its guests use no SVM, and so need no VMSA and no addresses of their own */
    const char *why_no_passthrough;

    /* Check and render */
    bool own_emulator;            /* guests need the settings' nested_emulator, not the distribution's QEMU */
    const char *default_emulator; /* replaces that setting's default */
    const char *emulator_remedy;  /* if the program is missing */
    bool snp_by_arguments;        /* <launchSecurity> cannot set SNP up */
    bool memory_from_kvm;         /* so no file can back a guest's RAM */
    const char *memory_device;    /* backs all of a guest's RAM, so QEMU needs access to it */
    const char *memory_device_remedy;
    bool digest_unknown; /* nsev cannot compute a launch's digest */
} Backend;
