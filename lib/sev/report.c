/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/sev/report.h"

#define VERSION_MIN 2
#define VERSION_MAX 5
#define ALGORITHM_ECDSA_P384 1
#define KEY_INFO_MASKED 0x2

const char *const signer_names[] = {"VCEK", "VLEK", "none", NULL};
const char *const platform_feature_names[] = {
    "smt", "tsme", "ecc", "rapl-off", "ciphertext-hiding", "alias-check", "iommu-write-safe", "tio", NULL};

int report_parse(const char *source, const Blob *blob, Report *ret, Error *error) {
    if (blob->size < REPORT_SIZE)
        return refuse(error, REFUSAL_INVALID,
                      "%s: truncated: it has %zu bytes, and a report has %d; get it from the guest again",
                      source, blob->size, REPORT_SIZE);
    if (blob->size > REPORT_SIZE)
        return refuse(
            error, REFUSAL_INVALID,
            "%s: oversized: it has %zu bytes, and a report has %d; give it alone, or followed by its "
            "certificate table",
            source, blob->size, REPORT_SIZE);

    uint32_t version = read_le32(blob->bytes);
    if (version < VERSION_MIN || version > VERSION_MAX)
        return refuse(error, REFUSAL_INVALID,
                      "%s: unknown report version %" PRIu32
                      "; this release reads %d to %d, so check the file, or upgrade nsev",
                      source, version, VERSION_MIN, VERSION_MAX);
    memcpy(ret, blob->bytes, REPORT_SIZE);
    return 0;
}

Signer report_signer(const Report *report) {
    uint64_t info = REPORT_NUMBER(report, key_info), signer = info >> 2 & 0x7;

    return (info & KEY_INFO_MASKED) || signer > SIGNER_VLEK ? SIGNER_NONE : (Signer)signer;
}

Product report_product(const Report *report) {
    if (REPORT_NUMBER(report, version) >= 3)
        return product_from_cpuid(report->cpu_family, report->cpu_model);
    if (!bytes_are_zero(report->chip_id, TURIN_CHIP_ID_SIZE) &&
        bytes_are_zero(report->chip_id + TURIN_CHIP_ID_SIZE, CHIP_ID_SIZE - TURIN_CHIP_ID_SIZE))
        return PRODUCT_TURIN;
    return PRODUCT_UNKNOWN;
}

const Processor *report_processor(const Report *report, Product product) {
    for (const Processor *p = processors; p < processors + PROCESSORS_COUNT; p++)
        if (REPORT_NUMBER(report, version) >= 3
                ? p->family == report->cpu_family && p->model == report->cpu_model &&
                      p->stepping == report->cpu_stepping
                : p->product == product)
            return p;
    return NULL;
}

bool report_has_mitigations(const Report *report) {
    return REPORT_NUMBER(report, version) >= 5;
}

bool report_is_signed_by(const Report *report, EVP_PKEY *key) {
    return REPORT_NUMBER(report, signature_algorithm) == ALGORITHM_ECDSA_P384 &&
           EVP_PKEY_get_bits(key) == 384 &&
           bytes_are_zero(report->signature_padding, sizeof(report->signature_padding)) &&
           ecdsa_le_verifies(key, "SHA384", (Piece){report, REPORT_SIGNED_SIZE}, report->signature);
}

static json_t *features_to_json(uint64_t platform_info) {
    json_t *names = json_array();

    for (unsigned bit = 0; platform_feature_names[bit]; bit++)
        if (platform_info >> bit & 1)
            json_build_item(&names, json_string(platform_feature_names[bit]));
    return names;
}

#define NUMBER(field) #field, json_integer((json_int_t)REPORT_NUMBER(report, field))
#define BITS(field) #field, json_hex(REPORT_NUMBER(report, field))
#define BYTES(field) #field, json_string(HEX_OF(report->field))
#define TCB(field) #field, tcb_to_json(tcb_decode(product, report->field))

json_t *report_to_json(const Report *report, Product product) {
    const Processor *processor = report_processor(report, product);
    json_t *object = json_object();

    json_build_member(&object, BYTES(measurement));
    json_build_member(&object, "product", json_string(product_names[product]));
    json_build_member(&object, "processor", json_string(processor ? processor->name : "unknown"));
    json_build_member(&object, "signer", json_string(signer_names[report_signer(report)]));
    json_build_member(&object, "firmware",
                      json_sprintf("%u.%u.%u", report->api_major, report->api_minor, report->build));
    json_build_member(&object, NUMBER(version));
    json_build_member(&object, NUMBER(vmpl));
    json_build_member(&object, NUMBER(guest_svn));
    json_build_member(&object, BITS(policy));
    json_build_member(&object, BITS(platform_info));
    json_build_member(&object, "platform_features", features_to_json(REPORT_NUMBER(report, platform_info)));
    json_build_member(&object, BYTES(report_data));
    json_build_member(&object, BYTES(host_data));
    json_build_member(&object, BYTES(report_id));
    json_build_member(&object, BYTES(chip_id));
    json_build_member(&object, BYTES(family_id));
    json_build_member(&object, BYTES(image_id));
    json_build_member(&object, BYTES(id_key_digest));
    json_build_member(&object, BYTES(author_key_digest));
    json_build_member(&object, TCB(reported_tcb));
    json_build_member(&object, TCB(current_tcb));
    json_build_member(&object, TCB(committed_tcb));
    json_build_member(&object, TCB(launch_tcb));
    if (report_has_mitigations(report)) {
        json_build_member(&object, BITS(launch_mitigations));
        json_build_member(&object, BITS(current_mitigations));
    }
    return object;
}
