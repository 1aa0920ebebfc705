/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/choice.h"
#include "lib/base/json-file.h"

/* What a back end fills in. It sees neither domain XML nor host facts, only the plain values here. */

#define QEMU_PROTECTION_OBJECT_ID "nsev0"
#define QEMU_L1_OBJECT_ID "nsev-l1"
/* Where a kernel with nsev's patches describes the L1 that it runs in. */
#define NESTED_SYSFS "/sys/kernel/nested_sev"

/* Why a host cannot offer something. Zeroed, there is no obstacle. */
typedef struct Obstacle {
    const char *problem;
    const char *remedy;
} Obstacle;

typedef struct GuestSpec {
    Choice choice;
    uint64_t memory_mib;
    bool has_launch_security;   /* libvirt sets the protection up, so no argument has to */
    const char *snp_properties; /* otherwise, those of an SNP guest with its own key */
    const char *memory_device;
    bool has_address_width; /* its XML has <maxphysaddr> */
    bool host_is_emulated;
    bool is_l1, l1_passthrough;
    uint64_t l1_asids, l1_vmsas;
} GuestSpec;

/* How guests are launched. Several stacks may share one. */
typedef struct Hypervisor {
    bool encrypts;
    bool emulates; /* so a guest gets neither the host's CPU nor its huge pages */

    /* Render */
    const char *domain_type, *domain_type_reason;
    const char *const *convertible_types; /* the <domain type> values that rendering may turn into that */
    const char *other_type_problem;
    void (*add_arguments)(const GuestSpec *guest, StringList *arguments);
    const char *arguments_verb; /* what those do to the protection, for a message */
    ShortText (*format_range)(uint64_t base, uint64_t size); /* its properties, for -readconfig */

    /* Read one of those arguments back. These give zero for any other. */
    Choice (*read_choice)(const char *argument);
    const char *(*read_l1_asids)(const char *argument);

    /* Confirm: a monitor command, and whether what it returned shows the protection. */
    const char *(*confirm_command)(Choice choice);
    bool (*confirms)(Choice choice, bool debug, json_t *answer);
    const char *unconfirmed_evidence; /* a guest's "evidence" until then */
} Hypervisor;

typedef struct BackendMarker {
    const char *path, *description;
} BackendMarker;

typedef struct Backend {
    const char *name;
    const Hypervisor *hypervisor;

    /* Probe. A host has this stack if it has one of the marker files, whose list ends with a zeroed one. */
    BackendMarker markers[3];
    Obstacle (*variant_obstacle)(Variant wanted, Variant hosts_own);
    bool nested_interface; /* L0 provides the variant, the ASIDs and the RMP, as NESTED_SYSFS says */
    bool real_firmware;    /* /dev/sev is the Secure Processor, and not L0's imitation */
    bool can_be_l0;
    bool passthrough;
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
