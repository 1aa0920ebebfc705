/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/choice.h"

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

static inline Variant sev_policy_variant(bool snp, uint64_t policy) {
    return snp ? VARIANT_SNP : (policy & SEV_POLICY_ES) ? VARIANT_ES : VARIANT_SEV;
}

static inline bool sev_policy_allows_debug(Variant variant, uint64_t policy) {
    if (variant == VARIANT_SNP)
        return policy & SNP_POLICY_DEBUG;
    return variant != VARIANT_NONE && !(policy & SEV_POLICY_NO_DEBUG);
}
