/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/runtime-check.h"

#include "lib/domain/qemu-arguments.h"

/* More than any CPU has. Each costs a question. */
#define FEATURES_MAX 512

const char *const effect_status_names[] = {"same", "differs", "unknown", "rehearsed", NULL};

static json_t *features_asked(const Domain *domain) {
    json_t *features = json_object();

    FOREACH_CHILD (feature, xml_find(domain->root, "cpu")) {
        const char *name = xml_attribute(feature, "name");

        if (xml_is(feature, "feature") && name && !xml_attribute_is(feature, "policy", "optional") &&
            json_object_size(features) < FEATURES_MAX)
            json_build_member(&features, name, json_boolean(!cpu_feature_is_off(feature)));
    }
    return features;
}

json_t *effect_asked(const Domain *domain, Choice choice) {
    const LaunchSecurity *security = &domain->security;
    L1Grant l1 = qemu_arguments_grant(domain->root);

    /* clang-format off */
    return json_pack("{s:s, s:s, s:o*, s:I, s:o*, s:o*, s:s*, s:o}",
                     "mechanism", mechanism_names[choice.mechanism],
                     "variant", variant_names[choice.variant],
                     "policy", security->variant != VARIANT_NONE ? json_hex(security->policy) : NULL,
                     "memory_mib", (json_int_t)domain->size.memory_mib,
                     "page_kib", domain->size.huge_pages ? json_integer((json_int_t)domain->size.page_kib) : NULL,
                     "nested_asids", l1.present ? json_sprintf("%" PRIu64, l1.asids) : NULL,
                     "xpti", domain->xpti == SUPPORT_UNKNOWN ? NULL : domain->xpti == SUPPORT_YES ? "on" : "off",
                     "features", features_asked(domain));
    /* clang-format on */
}

json_t *effect_row(const char *name, const char *asked, const char *reported, EffectStatus status) {
    return json_pack("{s:s, s:s, s:s, s:s}", "name", name, "asked", asked, "reported", reported, "status",
                     effect_status_names[status]);
}
