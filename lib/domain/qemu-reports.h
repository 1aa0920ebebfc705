/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"
#include "lib/domain/launch-security.h"
#include "lib/host/range.h"

/* Readers for what QEMU's monitor returns. Each gives zeros for an answer that is missing or strange. */

/* Of query-sev: the variant and the policy. */
LaunchSecurity qemu_reported_security(json_t *answer);

/* Of "info mtree -f": where the guest's RAM lies, as far as KVM has slots for it. */
RangeSet qemu_reported_ranges(const char *answer);

/* Of "info ramblock": the largest page that backs any of the guest's memory. */
uint64_t qemu_reported_page_kib(const char *answer);

typedef struct MappedMemory {
    uint64_t small_kib;
    uint64_t huge_kib;
} MappedMemory;

/* Of query-stats for the VM: what KVM's nested page tables map now. */
MappedMemory qemu_reported_mapping(json_t *answer);
