/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/tenant/expectation.h"

OPTION(domain_option, "domain", "FILE", "Expect the measurement and SEV policy of this domain XML");
OPTION(measurement_option, "measurement", "HEX", "Expect this measurement, as printed by 'measure'");
static OPTION(allow_debug_option, "allow-debug", NULL,
              "Accept a guest that the host is allowed to debug, and can therefore read");
static OPTION(launch_option, "launch", "NUMBER", "Expect the host's record to have this launch number");

OPTION_GROUP(description_options, NULL, &launch_options, &domain_option);
OPTION_GROUP(expectation_options, NULL, &description_options, &measurement_option, &allow_debug_option,
             &launch_option);

static int expect_described(Variant variant, Expectation *ret, Error *error) {
    const Option *ignored = options_first_given(vcpu_options.members);

    int r = launch_from_options(domain_option.value, variant, ret, error);
    if (r == 0 && ret->plan.variant == VARIANT_SEV && ignored)
        return refuse(error, REFUSAL_INVALID,
                      "plain SEV does not measure the vCPUs, so --%s would not be checked; leave it out",
                      ignored->name);
    return r;
}

int expectation_from_options(Variant variant, Expectation *ret, Error *error) {
    bool described = options_first_given(description_options.members);

    ret->allow_debug = allow_debug_option.value != NULL;

    int r = option_get_number(&launch_option, 1, INT64_MAX, &ret->launch, error);
    if (r != 0)
        return r;
    if (!measurement_option.value)
        return described ? expect_described(variant, ret, error) : 0;
    if (described)
        return refuse(
            error, REFUSAL_INVALID,
            "--measurement gives the digest, so --domain, --firmware and similar options would be ignored; give either it or them");
    ret->digest.size = digest_size(variant);
    return option_get_hex(&measurement_option, ret->digest.size, ret->digest.size, ret->digest.bytes, error);
}

int passthrough_expectation_from_options(EvidenceDemands *ret, Error *error) {
    ret->allow_debug = allow_debug_option.value != NULL;

    int r = option_get_number(&launch_option, 1, INT64_MAX, &ret->launch, error);
    if (options_first_given(description_options.members))
        keep_first(&r, passthrough_launch_from_options(domain_option.value, ret, error));
    return r;
}
