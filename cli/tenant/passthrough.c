/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/tenant/passthrough.h"

#include <inttypes.h>

#include "cli/tenant/launch-options.h"
#include "lib/base/input.h"

#define OPTIONS_INPUTS                                                                     \
    (OPTION_BIT(OPTION_FIRMWARE) | OPTION_BIT(OPTION_KERNEL) | OPTION_BIT(OPTION_INITRD) | \
     OPTION_BIT(OPTION_APPEND) | OPTION_BIT(OPTION_VCPUS))

/* To pass one of these over in silence would let a tenant believe that it was checked. */
#define OPTIONS_FOR_OWN_KEY                                                                               \
    ((OPTIONS_LAUNCH & ~OPTIONS_INPUTS & ~OPTION_BIT(OPTION_SETTINGS)) | OPTION_BIT(OPTION_MEASUREMENT) | \
     OPTION_BIT(OPTION_REPORT_DATA) | OPTION_BIT(OPTION_RECORD))

int evidence_from_file(const char *path, PassthroughEvidence *ret, Error *error) {
    _cleanup_blob_ Blob raw = {0};

    int r = blob_read_raw(path, BLOB_SIZE_MAX, &raw, error);
    return r != 0 ? r : passthrough_evidence_parse(input_name(path), &raw, ret, error);
}

static int plan_from_domain(const Arguments *arguments, EvidenceDemands *demands, LaunchPlan *ret,
                            Error *error) {
    const char *path = arguments->options[OPTION_DOMAIN];
    _cleanup_free_ char *xml = NULL;
    Settings settings;

    int r = settings_load(arguments->options[OPTION_SETTINGS], &settings, error);
    if (r == 0)
        r = input_read(path, &xml, error);
    return r != 0 ? r : evidence_expect_domain(demands, input_name(path), xml, &settings, ret, error);
}

static int expect_guest(const Arguments *arguments, EvidenceDemands *demands, Error *error) {
    _cleanup_(launch_plan_done) LaunchPlan plan = {0};
    int r = 0;

    if (arguments->options[OPTION_DOMAIN])
        r = plan_from_domain(arguments, demands, &plan, error);
    else if (arguments_first_of(arguments, OPTIONS_INPUTS) == _OPTION_MAX)
        return 0;
    else if (arguments->options[OPTION_FIRMWARE])
        launch_plan_init(&plan, VARIANT_SNP);
    else
        return refuse(error, REFUSAL_INVALID,
                      "nothing says what is launched; give --domain, or --firmware and --kernel");
    if (r == 0)
        r = overrule_plan(arguments, &plan, error);
    return r != 0 ? r : evidence_expect_inputs(demands, &plan, error);
}

int evidence_demands_from_arguments(const Arguments *arguments, EvidenceDemands *ret, Error *error) {
    Option stray = arguments_first_of(arguments, OPTIONS_FOR_OWN_KEY);

    if (stray != _OPTION_MAX)
        return refuse(error, REFUSAL_INVALID,
                      "--%s is for a guest's own report, and --nonce for a passthrough guest's evidence; %s",
                      option_name(stray),
                      stray == OPTION_MEASUREMENT ? "give L1's digest as --l1-measurement" : "leave one out");

    ret->allow_debug = arguments->options[OPTION_ALLOW_DEBUG] != NULL;
    ret->l1_digest.size = arguments->options[OPTION_L1_MEASUREMENT] ? SHA384_SIZE : 0;

    int r = nonce_parse("--nonce", arguments->options[OPTION_NONCE], &ret->nonce, error);
    keep_first(&r, arguments_get_launch(arguments, &ret->launch, error));
    keep_first(&r, arguments_get_hex(arguments, OPTION_L1_MEASUREMENT, SHA384_SIZE, SHA384_SIZE,
                                     ret->l1_digest.bytes, error));
    keep_first(&r, expect_guest(arguments, ret, error));
    return r;
}

void add_vouched_guest(Table *table, json_t *guest) {
    json_t *range;
    size_t i;

    table_add_field(table, "Guest", "%s (%s) of tenant %s, launch %" PRIu64, member_text(guest, "name"),
                    member_text(guest, "uuid"), member_text(guest, "tenant"), member_number(guest, "launch"));
    json_array_foreach (json_object_get(guest, "gpa"), i, range)
        table_add_field(table, "Addresses", "%" PRIu64 " MiB at %s", member_number(range, "size_mib"),
                        member_text(range, "base"));
}
