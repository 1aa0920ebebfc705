/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

/* The VMSA is the page that holds a vCPU's registers. Under ES and SNP its first state is measured. */

#define VMSA_FEATURE_SNP UINT64_C(0x1)
#define VMSA_FEATURE_DEBUG_SWAP UINT64_C(0x20)

#define BOOT_CPU_ADDRESS UINT32_C(0xfffffff0)

/* How QEMU sets the guest up in KVM. Only KVM_SEV_INIT2 puts the FPU's state in the VMSA. */
typedef enum KvmInit {
    KVM_INIT_LEGACY,
    KVM_INIT_2,
} KvmInit;

extern const char *const kvm_init_names[];

typedef struct VmsaForm {
    uint32_t cpu_signature; /* EAX of CPUID leaf 1 */
    uint64_t features;
    KvmInit kvm_init;
} VmsaForm;

void vmsa_build(const VmsaForm *form, uint32_t start_address, uint8_t ret[static GUEST_PAGE_SIZE]);

/* Takes a QEMU CPU model, "FAMILY,MODEL,STEPPING", or the signature itself as "0x...". */
bool cpu_signature_parse(const char *type, uint32_t *ret);

/* The models that it knows, without their versions. */
extern const char *const cpu_model_names[];
