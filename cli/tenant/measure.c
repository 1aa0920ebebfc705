/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <openssl/crypto.h>

#include "cli/tenant/commands.h"
#include "cli/tenant/launch-options.h"
#include "lib/attest/launch-inputs.h"

static int command_measure(char **operands, json_t **ret, Error *error) {
    _cleanup_(expectation_done) Expectation launch = {0};
    _cleanup_(string_list_done) StringList omissions = {0};
    const char *domain = operands[0];

    /* Filling OpenSSL's legacy tables would take longer than hashing the firmware. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ADD_ALL_CIPHERS | OPENSSL_INIT_NO_ADD_ALL_DIGESTS, NULL);

    int r = launch_from_options(domain, domain ? VARIANT_SNP : VARIANT_NONE, &launch, error);
    if (r != 0)
        return r;

    launch_omissions(launch.plan.variant, &launch.plan, &omissions);
    *ret = json_pack("{s:s, s:s, s:o, s:o, s:o}", "digest",
                     hex_format(launch.digest.bytes, launch.digest.size).text, "variant",
                     variant_names[launch.plan.variant], "inputs", launch_inputs_new(&launch.plan),
                     "assumptions", json_from_string_list(&launch.plan.assumptions), "not_measured",
                     json_from_string_list(&omissions));
    return *ret ? 0 : -ENOMEM;
}

/* Only the digest goes to standard output, for $(nsevctl measure ...). */
static void print_digest(json_t *result) {
    puts(member_text(result, "digest"));
    print_lines(stderr, STYLE_WARNING, "assumed: ", result, "assumptions");
    print_lines(stderr, STYLE_PLAIN, "left out: ", result, "not_measured");
}

const Command measure_commands[] = {
    {"measure", "[FILE]",
     "Compute the measurement that a launch should have\n"
     "The measurement is the processor's hash of what a guest starts with. Give a domain's XML, or "
     "--variant and --firmware.",
     OPTION_LIST(&settings_option, &launch_options), command_measure, print_digest},
    {0},
};
