/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/shared-options.h"

#include "lib/base/paths.h"

OPTION(json_option, "json", NULL, "Print the result, or the error, as JSON");
OPTION(settings_option, "settings", "FILE", "Read nsev's settings from FILE instead of " NSEV_SETTINGS_PATH);

static OPTION(tenant_option, "tenant", "NAME",
              "Tenant that owns the guest, which selects the policy's rule and quota (default: default)");
static OPTION(l1_option, "l1", "TRUST",
              "Whether the guest trusts L1, the VM that hosts it, with its memory: untrusted (default) or "
              "trusted");
static OPTION(mechanism_option, "mechanism", "WHICH",
              "Whether the guest gets its own encryption key (virtualization) or shares L1's "
              "(passthrough): auto (default), virtualization or passthrough");
static OPTION(variant_option, "variant", "WHICH",
              "Generation of SEV to use: auto (default: the strongest), sev, sev-es or sev-snp");
static OPTION(min_variant_option, "min-variant", "WHICH",
              "Weakest generation of SEV to accept: sev (default), sev-es or sev-snp");
static OPTION(attestation_option, "attestation", "KIND",
              "Proof of the launch that the tenant needs, from L1 (software) or the processor (hardware): "
              "none (default), software or hardware");
static OPTION(introspection_option, "introspection", "yes|no",
              "Whether L1 must be able to read the guest's memory (default: no)");

/* In the order of RequestField. */
OPTION_GROUP(request_options,
             "Protection for the guest (these override <nsev:guest> in its XML):", &tenant_option, &l1_option,
             &mechanism_option, &variant_option, &min_variant_option, &attestation_option,
             &introspection_option);

RequestOptions request_from_options(void) {
    RequestOptions request;

    for (RequestField field = 0; field < _REQUEST_FIELD_MAX; field++)
        request.values[field] = request_options.members[field]->value;
    return request;
}
