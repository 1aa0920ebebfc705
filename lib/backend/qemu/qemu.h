/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/backend/common/backend.h"

/* QEMU on KVM. */
extern const Hypervisor qemu_hypervisor;

/* What QEMU demands of an L1's CPU. */
extern const char *const l1_cpu_features[];

/* The value in "type,name=value,...", up to the end of the argument, or NULL. The last one counts. */
const char *qemu_find_property(const char *argument, const char *name);
/* Reads what query-sev returned. VARIANT_NONE if the guest has no key of its own. */
Variant qemu_read_sev_info(json_t *answer, uint64_t *ret_policy);

#define QMP_QOM_GET(path, property) \
    "{\"execute\": \"qom-get\", \"arguments\": {\"path\": \"" path "\", \"property\": \"" property "\"}}"
