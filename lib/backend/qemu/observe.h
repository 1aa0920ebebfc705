/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/backend.h"

/* Asks QEMU's monitor what is in effect for a guest. */
int qemu_observe(Inquiry *inquiry);

/* `ret` gets what the command returned, or NULL if QEMU refused it. */
int qemu_ask(Inquiry *inquiry, json_t *command, char **ret_reply, json_t **ret);
json_t *qom_get(const char *path, const char *property);
json_t *qemu_protection_question(bool shares_key);
/* Reads what query-sev returned. VARIANT_NONE if the guest has no key of its own. */
Variant qemu_read_sev_info(json_t *answer, uint64_t *ret_policy);
