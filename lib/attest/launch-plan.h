/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/sev/vmsa.h"

#define LAUNCH_VCPUS_MAX 4096

#define ID_SIZE 16

/* What an SNP launch's ID block puts in its reports. Zeroed, it says nothing of any field. */
typedef struct IdFields {
    bool has_id_key, has_author_key, has_family, has_image;
    uint8_t id_key[SHA384_SIZE], author_key[SHA384_SIZE]; /* their digests */
    uint8_t family[ID_SIZE], image[ID_SIZE];
    bool has_svn;
    uint64_t svn_min, svn_max;
} IdFields;

/* What QEMU is asked to launch, as far as attestation can tell. */
typedef struct LaunchPlan {
    Variant variant;
    char *firmware; /* NULL if it is not known */

    bool kernel_hashes; /* whether the next three are measured; each may be NULL */
    char *kernel;
    char *initrd;
    char *cmdline;

    uint64_t vcpus;
    char vcpu_type[64];
    bool vcpu_is_known; /* whether that type is known, and so set `form` */
    VmsaForm form;
    uint64_t vmsa_pool; /* spare VMSAs, which an ES L1 lends to its passthrough guests */

    /* Known only from a domain. They are reported beside the digest, and are no part of it. */
    bool from_domain;
    uint64_t policy;
    uint8_t host_data[32];
    IdFields id; /* this and the next only from a tenant's XML */
    bool needs_vlek;

    StringList assumptions;
} LaunchPlan;

void launch_plan_done(LaunchPlan *plan);

/* Starts a plan with what QEMU 10.0 and Linux 6.12 do unless told otherwise. */
void launch_plan_init(LaunchPlan *plan, Variant variant);

/* Sets one of its strings. NULL leaves it alone. */
int launch_plan_set(char **field, const char *value);
void launch_plan_set_vcpu_type(LaunchPlan *plan, const char *type);

/* Gives VARIANT_NONE if the host is to choose. Refuses passthrough, which has no measurement. */
int domain_measured_variant(const char *source, const Domain *domain, Variant *ret, Error *error);

/* For XML exactly as libvirt runs it. Takes a domain with its request. */
int launch_plan_from_rendered(const Domain *domain, Variant variant, LaunchPlan *ret, Error *error);

/* For XML that a tenant has, rendered or not. What rendering would add is taken from the target. */
int launch_plan_from_xml(const char *source, const char *xml, const RequestOptions *options, Variant fallback,
                         const Target *target, LaunchPlan *ret, Error *error);
