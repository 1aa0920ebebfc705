/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Checks a domain that is to be an L1, and so to run encrypted guests of its own. */

#include "lib/backend/qemu/check/check.h"
#include "lib/backend/qemu/render/arguments.h"
#include "lib/domain/additions.h"

/* A q35 machine with at least the first amount of RAM has the second below 4 GiB, and the rest above. */
#define Q35_SPLIT_FROM_MIB 2816
#define Q35_LOW_MIB 2048
/* With much more, QEMU moves that rest to 1 TiB, clear of AMD's HyperTransport range. */
#define Q35_UNMOVED_MAX_MIB (896 * UINT64_C(1024))

static bool reserves_own_windows(Compat *check) {
    _cleanup_free_ char *line = l1_command_line(check->domain, &(L1Request){0});

    return line && strstr(line, L1_WINDOW_PARAMETER "=");
}

static void check_windows(Compat *check) {
    const L1Request *l1 = &check->domain->l1;
    const char *machine = xml_attribute(xml_find(check->root, "os/type"), "machine");
    uint64_t memory_mib = check->domain->size.memory_mib, end_mib = 0;
    _cleanup_free_ char *words = l1_request_kernel_words(l1);

    for (size_t i = 0; i < l1->windows.count; i++)
        end_mib = MAX_OF(end_mib, range_end(l1->windows.items[i]));
    uint64_t needed_mib = MAX_OF(end_mib - LOW_MEMORY_MIB + Q35_LOW_MIB, Q35_SPLIT_FROM_MIB);

    reject(check, CHOICES_ALL & ~CHOICES_SNP, l1->node, "only an SNP L1 has windows; remove <nsev:window>");
    if (!machine || !strstr(machine, "q35") || memory_mib > Q35_UNMOVED_MAX_MIB)
        reject(
            check, CHOICES_SNP, l1->node,
            "nsev knows where RAM lies only with machine='q35' and up to 896 GiB; use that, or reserve the windows "
            "on L1's own command line");
    else if (memory_mib < needed_mib)
        reject(check, CHOICES_SNP, l1->node,
               "the windows must lie in L1's RAM, of which 2 GiB are below them; give it %" PRIu64
               " MiB or more",
               needed_mib);
    if (reserves_own_windows(check))
        reject(check, CHOICES_SNP, xml_find(check->root, "os/cmdline"),
               "<cmdline> has an " L1_WINDOW_PARAMETER " of its own; remove that, or each <nsev:window>");
    if (!domain_boots_kernel(check->domain))
        caution(check, CHOICES_SNP, l1->node,
                "L1 boots from its disk, so put this on its kernel's command line: %s",
                words ? words : L1_WINDOW_PARAMETER);
}

void check_l1(Compat *check) {
    const L1Request *l1 = &check->domain->l1;

    /* The domain's own <cpu> overrules what rendering adds. */
    for (const char *const *name = l1_cpu_features; *name; name++)
        FOREACH_CPU_FEATURE (feature, check->domain, *name)
            if (cpu_feature_is_off(feature))
                reject(check, CHOICES_ALL, feature, "<feature> turns %s off, which an L1 needs; remove it",
                       *name);
    if (l1->vmsas > 0)
        reject(check, CHOICES_ALL & ~CHOICES_WITH_VARIANT(VARIANT_ES), l1->node,
               "only an SEV-ES L1 has a pool of VMSAs; remove vmsas");
    if (l1->windows.count > 0)
        check_windows(check);
    else if (l1->passthrough && !reserves_own_windows(check))
        caution(
            check, CHOICES_SNP, l1->node,
            "an SNP L1 needs windows for passthrough; add <nsev:window size-mib=\"...\"/>, or passthrough=\"no\"");
}
