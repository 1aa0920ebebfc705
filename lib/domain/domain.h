/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/uuid.h"
#include "lib/domain/l1-request.h"
#include "lib/domain/launch-security.h"
#include "lib/domain/request.h"
#include "lib/domain/size.h"
#include "lib/host/target.h"

#define DOMAIN_NAME_SIZE 256

/* libvirt's domain XML, and what nsev reads from it. */
typedef struct Domain {
    xmlDoc *doc;
    xmlNode *root;

    char name[DOMAIN_NAME_SIZE];
    Uuid uuid;
    DomainSize size;
    LaunchSecurity security; /* what would be in effect, whoever wrote it; with no node, by QEMU arguments */
    bool managed;            /* it came with an nsev element */

    /* Only with domain_parse_request(). */
    xmlNode *guest_element;
    Request request;
    L1Request l1;
    xmlNode *xen_element;
    Support xpti;                  /* as that element asks; unknown leaves it to the host */
    LaunchSecurity owner_security; /* the owner's own element, in place or set aside */
    Variant rendered_variant;
    bool never_rendered;   /* so it may still hold a tool's defaults */
    bool files_off_limits; /* its caller may not learn about the files that it names */
    bool from_user;        /* a caller other than root has just submitted it */
} Domain;

/* Both take decoded text. The second also reads <nsev:guest>, and adds that element if it is missing. */
int domain_parse(const char *source, const char *text, Domain **ret, Error *error);
int domain_parse_request(const char *source, const char *text, const RequestOptions *options, Domain **ret,
                         Error *error);
/* The step that the second adds to the first. */
int domain_read_request(Domain *domain, const RequestOptions *options, Error *error);
/* For XML that libvirt is to store. Refuses what is too large to read back. */
int domain_check_size(const char *source, const Domain *domain, Error *error);
void domain_free(Domain *domain);
DEFINE_CLEANUP(Domain *, domain_free)

/* Gives the domain a UUID if it has none. */
int domain_ensure_uuid(Domain *domain);

static inline Choice domain_choice_in_effect(const Domain *domain, const Target *target) {
    return target_hypervisor(target)->read_choice(domain, target);
}

/* The <locked/> that its owner wrote, or NULL. */
const xmlNode *domain_own_lock(const Domain *domain);
/* The owner's element that makes the host allocate all of the guest's RAM at launch, or NULL. */
const xmlNode *domain_populates_memory(const Domain *domain);

/* Whether it is a PV guest of Xen's. */
bool domain_is_paravirtual(const Domain *domain);
bool domain_boots_kernel(const Domain *domain);
/* For XML from libvirt, which always has an <on_reboot>. */
bool domain_restarts_at_reboot(const Domain *domain);
#define FOREACH_CPU_FEATURE(feature, domain, name)           \
    FOREACH_CHILD (feature, xml_find((domain)->root, "cpu")) \
        if (xml_is(feature, "feature") && xml_attribute_is(feature, "name", (name)))

bool cpu_feature_is_off(const xmlNode *feature);
bool domain_requires_cpu_feature(const Domain *domain, const char *name);
/* Whether its kernel would be part of the launch measurement under virtualization. */
bool domain_measures_kernel(const Domain *domain);

/* Whether <nsev:rendered> lists the element's text under `what`, so that rendering may replace it. */
bool domain_rendered(const Domain *domain, const char *what, const xmlNode *node);
/* The same for an empty element such as <locked/>, and for <launchSecurity>. */
bool domain_rendered_flag(const Domain *domain, const xmlNode *flag);
bool domain_rendered_security(const Domain *domain);
bool domain_rendered_for(const Domain *domain, const Backend *backend);

/* Whether the owner's <cbitpos> is not the host's. */
bool domain_has_foreign_cbitpos(const Domain *domain, const Target *target);
