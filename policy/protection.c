/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "policy/protection.h"

const char *const asset_names[] = {"memory", "registers", "integrity", "io_buffers", "attestation", NULL};
const char *const party_names[] = {"l0", "l1", "other_tenants", NULL};

bool protection_holds(Protection protection, Asset asset, Party party) {
    bool shares_key = protection.choice.mechanism == MECHANISM_PASSTHROUGH;

    /* With debugging on, the Secure Processor reads and writes the guest for whichever hypervisor asks. */
    if (protection.choice.mechanism == MECHANISM_NONE || protection.debug)
        return false;
    /* L1 and its other passthrough guests hold the same key, so only L0 is kept out. */
    if (shares_key && party != PARTY_L0)
        return false;

    const bool holds[_ASSET_MAX] = {
        [ASSET_MEMORY] = true,
        [ASSET_REGISTERS] = protection.choice.variant >= VARIANT_ES,
        [ASSET_INTEGRITY] = protection.choice.variant == VARIANT_SNP,
        [ASSET_IO_BUFFERS] = shares_key,
        [ASSET_ATTESTATION] = protection.attested,
    };
    return holds[asset];
}

const char *protection_io_boundary(Protection protection) {
    if (protection_holds(protection, ASSET_IO_BUFFERS, PARTY_L0))
        return "at L1's edge: L0 reads what L1 passes on to its disks and network, unless L1 or the guest encrypts it";
    if (protection_holds(protection, ASSET_MEMORY, PARTY_L0))
        return "at the guest's edge: every hypervisor reads its disk and network traffic, unless the guest encrypts it";
    return "at once, as nothing of this guest is protected";
}

json_t *protection_to_json(Protection protection) {
    json_t *assets = json_object();

    for (Asset asset = 0; asset < _ASSET_MAX; asset++) {
        json_t *parties = json_object();

        for (Party party = 0; party < _PARTY_MAX; party++)
            json_build_member(&parties, party_names[party],
                              json_boolean(protection_holds(protection, asset, party)));
        json_build_member(&assets, asset_names[asset], parties);
    }
    return assets;
}
