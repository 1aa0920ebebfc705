/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/capabilities.h"

#include <inttypes.h>
#include <strings.h>

#define FEATURE_NAME(id, name, ...) name,
const char *const qemu_feature_names[] = {QEMU_FEATURES(FEATURE_NAME) NULL};

const char *const kernel_feature_names[] = {"vhost-net", "vhost-vsock", "io_uring", NULL};

const char *version_parse(const char *text, uint64_t *ret) {
    uint64_t parts[3] = {0};
    size_t count = 0;

    for (;; text++) {
        size_t digits = strspn(text, "0123456789");

        if (digits < 1 || digits > 3)
            return NULL;
        parts[count++] = strtoull(text, NULL, 10);
        text += digits;
        if (*text != '.' || count == ELEMENTSOF(parts))
            break;
    }
    if (count < 2)
        return NULL;
    *ret = VERSION_OF(parts[0], parts[1]) + parts[2];
    return text;
}

ShortText version_format(uint64_t version) {
    return short_text("%" PRIu64 ".%" PRIu64 ".%" PRIu64, version / 1000000, version / 1000 % 1000,
                      version % 1000);
}

void qemu_facts_read(JsonFile *file, json_t *section, QemuFacts *ret) {
    const char *version = json_file_get_string(file, section, "version");

    json_file_check_keys(file, section, WORDS("version", "features"));
    if (version && !streq_ptr(version_parse(version, &ret->version), ""))
        json_file_complain(file, section, "version", "\"version\" must be like \"10.0.2\"");
    supports_read(file, json_file_get_object(file, section, "features"), qemu_feature_names, ret->features);
}

json_t *qemu_facts_to_json(const QemuFacts *qemu) {
    return json_pack("{s:s?, s:o}", "version", qemu->version ? version_format(qemu->version).text : NULL,
                     "features", supports_to_json(qemu_feature_names, qemu->features, false));
}

static void read_mask(JsonFile *file, json_t *section, const char *key, uint64_t *ret) {
    const char *text = json_file_get_string(file, section, key);

    if (text && (strncasecmp(text, "0x", 2) != 0 || !text_to_uint64(text, 16, ret) || *ret == 0))
        json_file_complain(file, section, key, "\"%s\" must be a hexadecimal mask such as \"0x30000\"", key);
}

static json_t *mask_to_json(uint64_t mask) {
    return mask ? json_hex(mask) : json_null();
}

void kernel_facts_read(JsonFile *file, json_t *section, KernelFacts *ret) {
    json_file_check_keys(file, section, WORDS("features", "snp_policy_allowed", "snp_policy_required"));
    supports_read(file, json_file_get_object(file, section, "features"), kernel_feature_names, ret->features);
    read_mask(file, section, "snp_policy_allowed", &ret->snp_policy_allowed);
    read_mask(file, section, "snp_policy_required", &ret->snp_policy_required);
    if (ret->snp_policy_allowed && (ret->snp_policy_required & ~ret->snp_policy_allowed))
        json_file_complain(
            file, section, "snp_policy_required",
            "\"snp_policy_required\" has a bit that \"snp_policy_allowed\" lacks; correct one");
}

json_t *kernel_facts_to_json(const KernelFacts *kernel) {
    return json_pack("{s:o, s:o, s:o}", "features",
                     supports_to_json(kernel_feature_names, kernel->features, false), "snp_policy_allowed",
                     mask_to_json(kernel->snp_policy_allowed), "snp_policy_required",
                     mask_to_json(kernel->snp_policy_required));
}
