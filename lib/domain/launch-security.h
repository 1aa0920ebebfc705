/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/xml.h"
#include "lib/sev/guest-policy.h"

#define ID_BLOCK_SIZE 96
#define LAUNCH_BLOB_SIZE_MAX 4096

/* A field of <launchSecurity> that holds base64. */
typedef struct LaunchBlob {
    const char *element;
    const char *property; /* of QEMU's sev-snp-guest; NULL for a field of type='sev' */
    size_t size_min, size_max;
    const char *partner; /* the field that must come with it */
} LaunchBlob;

#define LAUNCH_BLOBS_COUNT 6
extern const LaunchBlob launch_blobs[LAUNCH_BLOBS_COUNT];

#define FOREACH_LAUNCH_BLOB(blob) \
    for (const LaunchBlob *blob = launch_blobs; (blob) < launch_blobs + LAUNCH_BLOBS_COUNT; (blob)++)

/* NULL for any other child of <launchSecurity>. */
const LaunchBlob *launch_blob_of(const xmlNode *field);
/* How many bytes the field holds, or SIZE_MAX if it is not in the padded base64 that QEMU takes. */
size_t launch_blob_size(xmlNode *field);

/* A <launchSecurity> element. Zeroed if there is none. */
typedef struct LaunchSecurity {
    xmlNode *node;
    Variant variant; /* VARIANT_NONE for a type that is not SEV */
    uint64_t policy;
    bool kernel_hashes;
    bool has_other_fields; /* more than nsev would have written */

    xmlNode *policy_node;
    xmlNode *cbitpos_node;
    uint64_t cbitpos;
    xmlNode *reduced_bits_node;
    uint64_t reduced_bits;
    xmlNode *repeated_node; /* a second one of those three */
} LaunchSecurity;

/* Also reads the copy in <nsev:rendered>, whose namespace differs. */
int launch_security_read(xmlNode *node, LaunchSecurity *ret, Error *error);

/* The first field of that name, in the element or in its copy. */
xmlNode *launch_security_field(xmlNode *node, const char *name);

/* What nsev asks for when the owner has not. Debugging is off. */
LaunchSecurity launch_security_default(Variant variant, bool kernel_hashes);
void launch_security_add_policy(xmlNode *node, const LaunchSecurity *security);
void launch_security_add(xmlNode *root, const LaunchSecurity *security);

/* Such as "sev-snp policy=0x30000". Two elements with no other fields are the same if their summaries are. */
ShortText launch_security_summary(const LaunchSecurity *security);
