/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/host/exposition.h"

#include "cli/common/describe.h"
#include "lib/backend/table.h"

json_t *export_find_pool(const Export *export, Pool wanted) {
    return member_find(export->capacity, "pools", "name", pool_names[wanted]);
}

uint64_t export_pool_total(const Export *export, Pool pool) {
    return member_number(export_find_pool(export, pool), "total");
}

bool export_offers(const Export *export, Choice choice) {
    HostFacts host = {DEFAULT_BACKEND, .virtualization.ciphertext_hiding_asids =
                                           export_find_pool(export, POOL_ASID_SNP) != NULL};
    Amounts cost = host_guest_cost(&host, &default_settings, choice, 1, 1);

    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        if (cost.of[pool] > 0 && export_pool_total(export, pool) == 0)
            return false;
    return capacity_offers(export->capacity, choice);
}

const char *export_platform(const Export *export) {
    if (member_is_true(export->capacity, "rehearsal"))
        return "rehearsed";
    return member_is_true(export->capacity, "emulated") ? "emulated" : "hardware";
}
