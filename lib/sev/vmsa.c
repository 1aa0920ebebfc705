/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/sev/vmsa.h"

#include <strings.h>

#include "lib/base/text.h"

#define SEGMENT_SIZE 16

const char *const kvm_init_names[] = {"legacy", "init2", NULL};

void vmsa_build(const VmsaForm *form, uint32_t start_address, uint8_t ret[static GUEST_PAGE_SIZE]) {
    /* ES, CS, SS, DS, FS, GS, GDTR, LDTR, IDTR and TR, as after a reset. */
    static const uint8_t segment_attributes[] = {0x93, 0x9b, 0x93, 0x93, 0x93, 0x93, 0, 0x82, 0, 0x8b};
    bool with_fpu = form->kvm_init == KVM_INIT_2;
    const struct {
        size_t offset, size;
        uint64_t value;
    } registers[] = {
        {0x010, 2, 0xf000},                     /* CS's selector */
        {0x018, 8, start_address & 0xffff0000}, /* CS's base */
        {0x0d0, 8, 0x1000},                     /* EFER: SVME */
        {0x148, 8, 0x40},                       /* CR4: MCE */
        {0x158, 8, 0x10},                       /* CR0: ET */
        {0x160, 8, 0x400},                      /* DR7 */
        {0x168, 8, 0xffff0ff0},                 /* DR6 */
        {0x170, 8, 0x2},                        /* RFLAGS */
        {0x178, 8, start_address & 0xffff},     /* RIP */
        {0x268, 8, 0x0007040600070406},         /* PAT */
        {0x310, 8, form->cpu_signature},        /* RDX */
        {0x3b0, 8, form->features},             /* SEV_FEATURES */
        {0x3e8, 8, 0x1},                        /* XCR0 */
        {0x408, 4, with_fpu ? 0x1f80 : 0},      /* MXCSR */
        {0x410, 2, with_fpu ? 0x37f : 0},       /* the x87 control word */
    };

    memset(ret, 0, GUEST_PAGE_SIZE);
    for (size_t i = 0; i < ELEMENTSOF(segment_attributes); i++) {
        write_le(ret + i * SEGMENT_SIZE + 2, 2, segment_attributes[i]);
        write_le(ret + i * SEGMENT_SIZE + 4, 4, 0xffff); /* the limit */
    }
    for (size_t i = 0; i < ELEMENTSOF(registers); i++)
        write_le(ret + registers[i].offset, registers[i].size, registers[i].value);
}

typedef struct CpuVersion {
    uint64_t family, model, stepping;
} CpuVersion;

const char *const cpu_model_names[] = {"EPYC",       "EPYC-IBPB",  "EPYC-Rome", "EPYC-Milan",
                                       "EPYC-Genoa", "EPYC-Turin", "qemu64",    NULL};

/* In the same order. A model's versions, such as EPYC-Milan-v2, differ only in features. */
static const CpuVersion cpu_models[] = {{23, 1, 2},  {23, 1, 2}, {23, 49, 0}, {25, 1, 1},
                                        {25, 17, 0}, {26, 0, 0}, {15, 107, 1}};

static bool find_model(char *name, CpuVersion *ret) {
    char *suffix = strrchr(name, '-');
    uint64_t version;

    if (suffix && strncasecmp(suffix, "-v", 2) == 0 && text_to_uint64(suffix + 2, 10, &version))
        *suffix = '\0';

    int index = word_lookup(cpu_model_names, name);
    if (index >= 0)
        *ret = cpu_models[index];
    return index >= 0;
}

bool cpu_signature_parse(const char *type, uint32_t *ret) {
    uint64_t signature, parts[3];
    CpuVersion cpu;
    char text[64];

    if (!TEXT_COPY(text, type))
        return false;
    if (strncasecmp(text_trim(text), "0x", 2) == 0) {
        if (!text_to_uint64(text, 16, &signature) || signature > UINT32_MAX)
            return false;
        *ret = (uint32_t)signature;
        return true;
    }
    if (text_to_numbers(text, ",", 10, 0xf + 0xff, parts, ELEMENTSOF(parts)) && parts[1] <= 0xff &&
        parts[2] <= 0xf)
        cpu = (CpuVersion){parts[0], parts[1], parts[2]};
    else if (!find_model(text, &cpu))
        return false;

    uint64_t base_family = MIN_OF(cpu.family, 0xf);
    *ret = (uint32_t)((cpu.family - base_family) << 20 | (cpu.model >> 4) << 16 | base_family << 8 |
                      (cpu.model & 0xf) << 4 | cpu.stepping);
    return true;
}
