/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/sev/tcb.h"

const char *const tcb_part_names[] = {"fmc", "bl", "tee", "snp", "ucode", NULL};

const Tcb empty_tcb = {{TCB_ABSENT, TCB_ABSENT, TCB_ABSENT, TCB_ABSENT, TCB_ABSENT}};

Tcb tcb_decode(Product product, const uint8_t raw[static TCB_SIZE]) {
    if (!product_is_supported(product))
        return empty_tcb;
    if (product == PRODUCT_TURIN)
        return (Tcb){{raw[0], raw[1], raw[2], raw[3], raw[7]}};
    return (Tcb){{TCB_ABSENT, raw[0], raw[1], raw[6], raw[7]}};
}

int tcb_parse(const char *source, const char *text, Tcb *ret, Error *error) {
    _cleanup_free_ char *copy = strdup(text);

    if (!copy)
        return -ENOMEM;
    *ret = empty_tcb;
    for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
        const char *name = strsep(&value, "=");
        int part = word_lookup(tcb_part_names, name);
        uint64_t level;

        if (value && part < 0)
            return refuse(error, REFUSAL_INVALID, "%s: unknown part \"%.40s\"; %s", source, name,
                          word_hint(tcb_part_names, name).text);
        if (!value || !text_to_uint64(text_trim(value), 10, &level) || level > UINT8_MAX ||
            ret->levels[part] != TCB_ABSENT)
            return refuse(error, REFUSAL_INVALID,
                          "%s: cannot read \"%.80s\"; give each part once, with a level up to 255, as in "
                          "bl=3,tee=0,snp=8,ucode=115",
                          source, text);
        ret->levels[part] = (int)level;
    }
    return 0;
}

ShortText tcb_format(const Tcb *tcb) {
    ShortText out = {0};

    for (TcbPart part = 0; part < _TCB_PART_MAX; part++)
        if (tcb->levels[part] != TCB_ABSENT)
            TEXT_APPEND(out.text, "%s%s=%d", *out.text ? "," : "", tcb_part_names[part], tcb->levels[part]);
    return out;
}

json_t *tcb_to_json(Tcb tcb) {
    json_t *object = json_object();

    for (TcbPart part = 0; part < _TCB_PART_MAX; part++)
        if (tcb.levels[part] != TCB_ABSENT)
            json_build_member(&object, tcb_part_names[part], json_integer(tcb.levels[part]));
    return object;
}

bool tcb_reaches(const Tcb *tcb, const Tcb *minimum) {
    for (TcbPart part = 0; part < _TCB_PART_MAX; part++)
        if (tcb->levels[part] < minimum->levels[part])
            return false;
    return true;
}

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

Tcb processor_minimum_tcb(const Processor *processor) {
    Tcb minimum = empty_tcb;

    minimum.levels[TCB_SNP] = processor->snp.level;
    minimum.levels[TCB_MICROCODE] = processor->microcode.level;
    return minimum;
}
