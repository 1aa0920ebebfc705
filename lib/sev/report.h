/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/blob.h"
#include "lib/base/bytes.h"
#include "lib/sev/tcb.h"

#define REPORT_SIZE 1184
#define REPORT_SIGNED_SIZE 0x2a0
#define REPORT_DATA_SIZE 64
#define CHIP_ID_SIZE 64
#define TURIN_CHIP_ID_SIZE 8

/* An SNP attestation report, exactly as the Secure Processor writes it. Numbers are little-endian. */
typedef struct Report {
    uint8_t version[4];
    uint8_t guest_svn[4];
    uint8_t policy[8];
    uint8_t family_id[16];
    uint8_t image_id[16];
    uint8_t vmpl[4];
    uint8_t signature_algorithm[4];
    uint8_t current_tcb[TCB_SIZE];
    uint8_t platform_info[8];
    uint8_t key_info[4];
    uint8_t reserved_4c[4];
    uint8_t report_data[REPORT_DATA_SIZE];
    uint8_t measurement[SHA384_SIZE];
    uint8_t host_data[32];
    uint8_t id_key_digest[SHA384_SIZE];
    uint8_t author_key_digest[SHA384_SIZE];
    uint8_t report_id[32];
    uint8_t migration_agent_id[32];
    uint8_t reported_tcb[TCB_SIZE];
    uint8_t cpu_family, cpu_model, cpu_stepping; /* from version 3 on */
    uint8_t reserved_18b[21];
    uint8_t chip_id[CHIP_ID_SIZE];
    uint8_t committed_tcb[TCB_SIZE];
    uint8_t build, api_minor, api_major;
    uint8_t committed_firmware[5];
    uint8_t launch_tcb[TCB_SIZE];
    uint8_t launch_mitigations[8]; /* from version 5 on */
    uint8_t current_mitigations[8];
    uint8_t reserved_208[152];
    uint8_t signature[2 * EC_FIELD_SIZE];
    uint8_t signature_padding[368];
} Report;

_Static_assert(offsetof(Report, signature) == REPORT_SIGNED_SIZE && sizeof(Report) == REPORT_SIZE,
               "AMD's layout");

#define REPORT_NUMBER(report, field) read_le((report)->field, sizeof((report)->field))

typedef enum Signer {
    SIGNER_VCEK, /* a key of one chip */
    SIGNER_VLEK, /* a key of a cloud provider */
    SIGNER_NONE,
} Signer;

extern const char *const signer_names[];

/* The bits of platform_info, from bit 0 up. */
extern const char *const platform_feature_names[];
#define PLATFORM_ALIAS_CHECK (UINT64_C(1) << 5)

int report_parse(const char *source, const Blob *blob, Report *ret, Error *error);

Signer report_signer(const Report *report);
/* Unknown for version 2, which has no CPUID, unless its chip id is Turin's. */
Product report_product(const Report *report);
/* With no CPUID, the product's first. NULL if it is not in the table. */
const Processor *report_processor(const Report *report, Product product);
bool report_has_mitigations(const Report *report);
bool report_is_signed_by(const Report *report, EVP_PKEY *key);

json_t *report_to_json(const Report *report, Product product);
