/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/choice.h"

#include "lib/base/text.h"

const char *const variant_names[] = {"none", "sev", "sev-es", "sev-snp", NULL};
const char *const mechanism_names[] = {"none", "virtualization", "passthrough", NULL};

const Choice all_choices[] = {
    {MECHANISM_VIRTUALIZATION, VARIANT_SNP}, {MECHANISM_PASSTHROUGH, VARIANT_SNP},
    {MECHANISM_VIRTUALIZATION, VARIANT_ES},  {MECHANISM_PASSTHROUGH, VARIANT_ES},
    {MECHANISM_VIRTUALIZATION, VARIANT_SEV}, {MECHANISM_PASSTHROUGH, VARIANT_SEV},
};

Variant variant_from_name(const char *name) {
    return name ? (Variant)(word_lookup(variant_names + 1, name) + 1) : VARIANT_NONE;
}
