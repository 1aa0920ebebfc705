/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/sev/processor.h"

/* docs/attestation.md has this table too, and says where the bulletins' figures were read. */
const Processor processors[] = {
    {"Milan", PRODUCT_MILAN, 0x19, 0x01, 1, {0x1b, "AMD-SB-3020"}, {0xde, "AMD-SB-3027"}},
    {"Milan-X", PRODUCT_MILAN, 0x19, 0x01, 2, {0x1b, "AMD-SB-3020"}, {0x47, "AMD-SB-3027"}},
    {"Genoa", PRODUCT_GENOA, 0x19, 0x11, 1, {0x1b, "AMD-SB-3020"}, {0x56, "AMD-SB-3027"}},
    {"Genoa-X", PRODUCT_GENOA, 0x19, 0x11, 2, {0x1b, "AMD-SB-3020"}, {0x51, "AMD-SB-3027"}},
    {"Bergamo", PRODUCT_GENOA, 0x19, 0xa0, 2, {0x1b, "AMD-SB-3020"}, {0x1b, "AMD-SB-3027"}},
    {"Turin", PRODUCT_TURIN, 0x1a, 0x02, 1, {0x04, "AMD-SB-3020"}, {0x51, "AMD-SB-3027"}},
    {"Turin-Dense", PRODUCT_TURIN, 0x1a, 0x10, 0, {0x04, "AMD-SB-3020"}, {0x4e, "AMD-SB-3027"}},
};

const Processor *processor_from_cpuid(unsigned family, unsigned model, unsigned stepping) {
    for (const Processor *p = processors; p < processors + PROCESSORS_COUNT; p++)
        if (p->family == family && p->model == model && p->stepping == stepping)
            return p;
    return NULL;
}

const Processor *processor_from_product(Product product) {
    for (const Processor *p = processors; p < processors + PROCESSORS_COUNT; p++)
        if (p->product == product)
            return p;
    return NULL;
}

Tcb processor_minimum_tcb(const Processor *processor) {
    Tcb minimum = empty_tcb;

    minimum.levels[TCB_SNP] = processor->snp.level;
    minimum.levels[TCB_MICROCODE] = processor->microcode.level;
    return minimum;
}
