/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <openssl/crypto.h>

#include "cli/common/output.h"
#include "cli/tenant/launch-options.h"
#include "lib/attest/launch-inputs.h"

static int command_measure(const Arguments *arguments, json_t **ret, Error *error) {
    _cleanup_(expectation_done) Expectation launch = {0};
    _cleanup_(string_list_done) StringList omissions = {0};
    const char *domain = arguments->operands[0];

    /* OpenSSL's old tables of algorithms take longer to fill than firmware does to hash, and hashing needs
     * none. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ADD_ALL_CIPHERS | OPENSSL_INIT_NO_ADD_ALL_DIGESTS, NULL);

    int r = expect_launch(arguments, domain, domain ? VARIANT_SNP : VARIANT_NONE, &launch, error);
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

/* The digest stands alone on standard output, for $(nsevctl measure ...). */
static void print_digest(json_t *result) {
    puts(member_text(result, "digest"));
    print_lines(stderr, STYLE_WARNING, "assumed: ", json_object_get(result, "assumptions"));
    print_lines(stderr, STYLE_PLAIN, "left out: ", json_object_get(result, "not_measured"));
}

const Command measure_commands[] = {
    {"measure", "[FILE]", "Compute the launch digest of a domain, or of --variant and --firmware",
     OPTIONS_LAUNCH, command_measure, print_digest},
    {0},
};
