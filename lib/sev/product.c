/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/sev/product.h"

#include "lib/base/blob.h"
#include "lib/base/text.h"

const char *const product_names[] = {"unknown", "Naples", "Rome", "Milan", "Genoa", "Turin", "Venice", NULL};

/* Of each ARK's X.509 certificate, in DER. */
static const char *const snp_roots[_PRODUCT_MAX] = {
    [PRODUCT_MILAN] = "69d063b45344d26a2e94e1f4210de49ef555308287d4c174445c95639a540bcd",
    [PRODUCT_GENOA] = "4c6598d19c18719c5dfd4a7d335f674e5bfe1d8f800cea2cf270c10d103db2f1",
    [PRODUCT_TURIN] = "1f084161a44bb6d93778a904877d4819cafa5d05ef4193b2ded9dd9c73dd3f6a",
};

/* Of each ARK's certificate in AMD's own format. */
static const char *const sev_roots[_PRODUCT_MAX] = {
    [PRODUCT_NAPLES] = "dedabca561e1dece8cc00b7bda864cf5f20b95017864408cfe18eaee0dce24b9",
    [PRODUCT_ROME] = "865977b268c16d5b27772b00aaefb4e737ba9499e818ed8e9f65b0cecefbc529",
    [PRODUCT_MILAN] = "1246469862b78a7a8625579b0378d1f8e975eb8b82a1623b579d7968a5969888",
    [PRODUCT_GENOA] = "8f4e3fd36589c23f1fe0c8338465bac7e2e066d97fc92f228bbee4fd356fb674",
    [PRODUCT_TURIN] = "f6405e5096a6eee1eb7d5df75c49f9b9f7c8357a31c7fff150149d68588a7bf7",
};

Product product_from_cpuid(unsigned family, unsigned model) {
    if (family == 0x19 && model <= 0x0f)
        return PRODUCT_MILAN;
    /* Bergamo and Siena go by Genoa's name. */
    if (family == 0x19 && (model <= 0x1f || (model >= 0xa0 && model <= 0xaf)))
        return PRODUCT_GENOA;
    if (family == 0x1a && ((model >= 0x50 && model <= 0x57) || (model >= 0x90 && model <= 0xaf) ||
                           (model >= 0xc0 && model <= 0xc7)))
        return PRODUCT_VENICE;
    return family == 0x1a && model <= 0x11 ? PRODUCT_TURIN : PRODUCT_UNKNOWN;
}

Product product_from_name(const char *name) {
    char word[16];

    TEXT_COPY(word, name);
    *strchrnul(word, '-') = '\0';

    int index = word_lookup(product_names, word);
    return index < 0 ? PRODUCT_UNKNOWN : (Product)index;
}

static Product find_root(const char *const roots[static _PRODUCT_MAX], const uint8_t *fingerprint) {
    HexText hex = hex_format(fingerprint, SHA256_SIZE);

    for (Product product = 0; product < _PRODUCT_MAX; product++)
        if (streq_ptr(roots[product], hex.text))
            return product;
    return PRODUCT_UNKNOWN;
}

Product product_from_snp_root(const uint8_t fingerprint[static SHA256_SIZE]) {
    return find_root(snp_roots, fingerprint);
}

Product product_from_sev_root(const uint8_t fingerprint[static SHA256_SIZE]) {
    return find_root(sev_roots, fingerprint);
}
