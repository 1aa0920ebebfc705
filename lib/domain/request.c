/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/request.h"

#include "lib/base/text.h"

const Request default_request = {.tenant = "default", .min_variant = VARIANT_SEV};

const char *const request_field_names[] = {"tenant",      "l1",          "mechanism",     "variant",
                                           "min-variant", "attestation", "introspection", NULL};

const char *const attestation_names[] = {"none", "software", "hardware", NULL};

static const char *const *const vocabularies[_REQUEST_FIELD_MAX] = {
    [REQUEST_L1] = (const char *const[]){"untrusted", "trusted", NULL},
    [REQUEST_MECHANISM] = (const char *const[]){"auto", "virtualization", "passthrough", NULL},
    [REQUEST_VARIANT] = (const char *const[]){"auto", "sev", "sev-es", "sev-snp", NULL},
    [REQUEST_MIN_VARIANT] = variant_names + VARIANT_SEV,
    [REQUEST_ATTESTATION] = attestation_names,
    [REQUEST_INTROSPECTION] = (const char *const[]){"no", "yes", NULL},
};

static int set_tenant(Request *request, const char *value, const char *origin, Error *error) {
    _cleanup_free_ char *tenant = strdup(value);

    if (!tenant)
        return -ENOMEM;
    if (!*text_trim(tenant) || !text_is_printable(tenant) || !TEXT_COPY(request->tenant, tenant))
        return refuse(error, REFUSAL_INVALID,
                      "%s: tenant \"%.80s\" is not a name; use 1 to %d bytes with no control characters",
                      origin, tenant, TENANT_SIZE - 1);
    return 0;
}

int request_set(Request *request, RequestField field, const char *value, const char *origin, Error *error) {
    if (field == REQUEST_TENANT)
        return set_tenant(request, value, origin, error);

    int index = word_lookup(vocabularies[field], value);
    if (index < 0)
        return refuse(error, REFUSAL_INVALID, "%s: unknown value \"%.80s\" for %s; %s", origin, value,
                      request_field_names[field], word_hint(vocabularies[field], value).text);

    switch (field) {
    case REQUEST_L1:
        request->trusts_l1 = index;
        break;
    case REQUEST_MECHANISM:
        request->mechanism = (Mechanism)index;
        break;
    case REQUEST_VARIANT:
        request->variant = (Variant)index;
        break;
    case REQUEST_MIN_VARIANT:
        request->min_variant = (Variant)(VARIANT_SEV + index);
        break;
    case REQUEST_ATTESTATION:
        request->attestation = (Attestation)index;
        break;
    default:
        request->introspection = index;
    }
    return 0;
}

const char *request_get(const Request *request, RequestField field) {
    const unsigned indexes[_REQUEST_FIELD_MAX] = {
        [REQUEST_L1] = request->trusts_l1,
        [REQUEST_MECHANISM] = request->mechanism,
        [REQUEST_VARIANT] = request->variant,
        [REQUEST_MIN_VARIANT] = request->min_variant - VARIANT_SEV,
        [REQUEST_ATTESTATION] = request->attestation,
        [REQUEST_INTROSPECTION] = request->introspection,
    };

    return field == REQUEST_TENANT ? request->tenant : vocabularies[field][indexes[field]];
}
