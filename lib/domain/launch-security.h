/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/choice.h"
#include "lib/domain/xml.h"

/* Guest policy bits, from AMD's SEV API and SNP firmware ABI. */
#define SEV_POLICY_NO_DEBUG UINT64_C(0x1)
#define SEV_POLICY_NO_KEY_SHARING UINT64_C(0x2)
#define SEV_POLICY_ES UINT64_C(0x4)
#define SEV_POLICY_NO_SEND UINT64_C(0x8)
#define SNP_POLICY_ABI UINT64_C(0xffff)
#define SNP_POLICY_SMT (UINT64_C(1) << 16)
#define SNP_POLICY_RESERVED_ONE (UINT64_C(1) << 17)
#define SNP_POLICY_MIGRATION_AGENT (UINT64_C(1) << 18)
#define SNP_POLICY_DEBUG (UINT64_C(1) << 19)
#define SNP_POLICY_SINGLE_SOCKET (UINT64_C(1) << 20)
#define SNP_POLICY_CXL (UINT64_C(1) << 21)
#define SNP_POLICY_AES_256_XTS (UINT64_C(1) << 22)
#define SNP_POLICY_NO_RAPL (UINT64_C(1) << 23)
#define SNP_POLICY_CIPHERTEXT_HIDING (UINT64_C(1) << 24)
#define SNP_POLICY_NO_PAGE_SWAP (UINT64_C(1) << 25)

#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
#define ID_BLOCK_SIZE 96
#define LAUNCH_BLOB_SIZE_MAX 4096

/* A field of <launchSecurity> that holds base64. */
typedef struct LaunchBlob {
    const char *element;
    const char *property; /* of QEMU's sev-snp-guest; NULL for a field of type='sev' */
    size_t size_min, size_max;
    const char *partner; /* the field that it is nothing without */
} LaunchBlob;

extern const LaunchBlob launch_blobs[];

#define FOREACH_LAUNCH_BLOB(blob) for (const LaunchBlob *blob = launch_blobs; (blob)->element; (blob)++)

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

/* Also reads the copy in the record, whose namespace differs. */
int launch_security_read(xmlNode *node, LaunchSecurity *ret, Error *error);

/* The first field of that name, in the element or in its copy. */
xmlNode *launch_security_field(xmlNode *node, const char *name);

/* What nsev asks for when the owner has not. Debugging is off. */
LaunchSecurity launch_security_default(Variant variant, bool kernel_hashes);
void launch_security_add_policy(xmlNode *node, const LaunchSecurity *security);
void launch_security_add(xmlNode *root, const LaunchSecurity *security);

typedef struct LaunchSummary {
    char text[64];
} LaunchSummary;

/* Such as "sev-snp policy=0x30000". Two elements with no other fields are the same if their summaries are. */
LaunchSummary launch_security_summary(const LaunchSecurity *security);

Variant sev_policy_variant(bool snp, uint64_t policy);
bool sev_policy_allows_debug(Variant variant, uint64_t policy);
