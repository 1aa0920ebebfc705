/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/trustee.h"

#include "lib/sev/guest-policy.h"
#include "lib/sev/tcb.h"

/* The policy looks a level up in a list, and knows no minimum. */
static json_t *levels_from(int minimum) {
    json_t *levels = json_array();

    for (int level = MAX_OF(minimum, 0); level <= UINT8_MAX; level++)
        json_build_item(&levels, json_integer(level));
    return levels;
}

int trustee_reference_values(const Expectation *launch, const char *processor_name, json_t **ret,
                             Error *error) {
    const char *names[PROCESSORS_COUNT + 1] = {0};
    uint64_t policy = launch->plan.policy;

    for (size_t i = 0; i < PROCESSORS_COUNT; i++)
        names[i] = processors[i].name;

    int index = word_lookup(names, processor_name);
    if (index < 0)
        return refuse(error, REFUSAL_INVALID, "unknown processor \"%.40s\"; %s", processor_name,
                      word_hint(names, processor_name).text);
    if (launch->plan.variant != VARIANT_SNP)
        return refuse(error, REFUSAL_INVALID, "Trustee's policy has no values for %s; measure an SNP guest",
                      variant_names[launch->plan.variant]);

    Tcb minimum = processor_minimum_tcb(&processors[index]);
    *ret =
        json_pack("{s:[s], s:o, s:o, s:o, s:o}", "snp_launch_measurement", HEX_OF(launch->digest.bytes),
                  "snp_bootloader", levels_from(minimum.levels[TCB_BOOT_LOADER]), "snp_tee_svn",
                  levels_from(minimum.levels[TCB_TEE]), "snp_snp_svn", levels_from(minimum.levels[TCB_SNP]),
                  "snp_microcode", levels_from(minimum.levels[TCB_MICROCODE]));
    if (!launch->plan.from_domain)
        return *ret ? 0 : -ENOMEM;

    json_t *of_policy = json_pack("{s:i, s:i, s:b, s:b}", "snp_guest_abi_major", (int)(policy >> 8 & 0xff),
                                  "snp_guest_abi_minor", (int)(policy & 0xff), "snp_smt_allowed",
                                  (policy & SNP_POLICY_SMT) != 0, "snp_single_socket",
                                  (policy & SNP_POLICY_SINGLE_SOCKET) != 0);
    return json_object_update_new(*ret, of_policy) < 0 ? -ENOMEM : 0;
}
