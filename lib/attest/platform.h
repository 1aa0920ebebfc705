/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/checks.h"
#include "lib/attest/kds.h"
#include "lib/attest/sev-certificate.h"

/* The chain that shows an SEV or ES host's Diffie-Hellman key to belong to an AMD Secure Processor. */
typedef struct Platform {
    SevCertificate certificates[_SEV_ROLE_MAX];
    SevCertificate own_root; /* if there is one, it takes the place of AMD's */
    uint8_t chip_id[HEX_BYTES_MAX];
    size_t chip_id_size;
} Platform;

/* Takes bare certificates, or what 'nsevctl platform show --json' or 'virsh nodesevinfo' prints. */
int platform_add_input(Platform *platform, const char *source, const Blob *input, Error *error);
int platform_add_file(Platform *platform, const char *path, Error *error);
/* Adds a file with a root that the tenant trusts. */
int platform_add_root(Platform *platform, const char *path, Error *error);

/* Refuses a chain that lacks a certificate. The firmware exports the CEK unsigned, so that is fetched. */
int platform_complete(Platform *platform, Kds *kds, Error *error);

/* Checks a complete chain. The product is unknown unless the root is AMD's. */
int platform_check(const Platform *platform, Checks *checks, Product *ret_product, Error *error);
