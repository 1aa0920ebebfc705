/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What a Xen host offers. Its dom0 sees plain SEV under every variant, so only Xen can tell. */

#include "lib/backend/xen/members.h"

#define ENCRYPTION_NODE "/pv-domain/0/memory-encryption"
#define DOM0_TARGET "/sys/devices/system/xen_memory/xen_memory0/target_kb"
/* Xen keeps 40 bytes for each page, and has its image, its heap and each guest's bookkeeping besides. */
#define XEN_SHARE_OF_MEMORY 64
#define XEN_FIXED_MIB 64

char *hypfs_read(const char *sysroot, const char *path) {
    char *text = sysroot_run(sysroot, short_text("/xen/hypfs%s", path).text, WORDS("xenhypfs", "cat", path),
                             XEN_TOOL_TIMEOUT_SEC);

    if (text)
        text[strcspn(text, "\n")] = '\0';
    return text;
}

void xen_find_own_variant(Probe *probe, const ProbeInputs *inputs) {
    _cleanup_free_ char *encryption = hypfs_read(inputs->sysroot, ENCRYPTION_NODE);
    HostFacts *host = &probe->facts;

    probe->readings.xen.reports_encryption = encryption != NULL;
    host->l1_variant = variant_from_name(encryption);
    host->nested = host->l1_variant != VARIANT_NONE;
    note_source(probe, "l1", encryption ? "Xen's " ENCRYPTION_NODE : NULL);
    note_source(probe, "nested", host->nested ? "Xen's " ENCRYPTION_NODE : NULL);
}

static void settle_memory(Probe *probe, const char *sysroot, const char *info) {
    uint64_t total = lines_number(info, "total_memory", 10);
    uint64_t dom0_kib = sysroot_read_number(sysroot, DOM0_TARGET, 10);
    bool known = total <= AMOUNT_MAX && dom0_kib != AMOUNT_UNKNOWN;
    uint64_t taken = DIV_ROUND_UP(known ? dom0_kib : 0, 1024) + total / XEN_SHARE_OF_MEMORY + XEN_FIXED_MIB;

    probe->facts.passthrough.memory_mib = known ? total - MIN_OF(total, taken) : AMOUNT_UNKNOWN;
    note_source(probe, "passthrough_memory_mib", known ? "'xl info', less what dom0 and Xen take" : NULL);
    if (!known)
        string_list_say(&probe->warnings,
                        "'xl info' or dom0 gives no size of memory, so no guest is admitted");
    else if (total <= taken)
        string_list_say(&probe->warnings, "dom0 leaves guests no memory; boot Xen with a smaller dom0_mem");
}

/* Xen takes the last of several. */
static bool console_is_off(const char *options) {
    bool off = false;

    for (const char *word = options; *word && *word != '\n';
         word += strcspn(word, " \n"), word += *word == ' ')
        if (startswith(word, "console="))
            off = startswith(word, "console=none") && strchr(" \n", word[strlen("console=none")]);
    return off;
}

static const char *why_no_passthrough(const Probe *probe) {
    if (!probe->readings.xen.reports_encryption)
        return "Xen does not say whether it is encrypted; boot the nsev-xen package, install xen-utils-common, "
               "and run this as root";
    return probe->facts.l1_variant == VARIANT_NONE
               ? "passthrough shares an encrypted L1's key, and this Xen is unprotected; launch it as an SEV guest"
               : NULL;
}

void xen_probe(Probe *probe, const ProbeInputs *inputs, _unused_ const Settings *settings) {
    const char *obstacle = why_no_passthrough(probe);
    HostFacts *host = &probe->facts;

    TEXT_COPY(
        host->why_no_mechanism[MECHANISM_VIRTUALIZATION],
        "every guest of Xen's has this L1's key, and so has to trust it; set l1=\"trusted\", or use an L1 "
        "with KVM");
    if (obstacle) {
        TEXT_COPY(host->why_no_mechanism[MECHANISM_PASSTHROUGH], obstacle);
        return;
    }

    _cleanup_free_ char *xpti = hypfs_read(inputs->sysroot, "/pv-defaults/xpti");
    _cleanup_free_ char *info =
        sysroot_run(inputs->sysroot, "/xen/info", WORDS("xl", "info"), XEN_TOOL_TIMEOUT_SEC);
    const char *options = lines_find(info, "xen_commandline");

    host->passthrough.present = true;
    host->passthrough.xpti = streq_ptr(xpti, "1");
    note_source(probe, "passthrough", "Xen's " ENCRYPTION_NODE);
    note_source(probe, "xpti", xpti ? "Xen's /pv-defaults/xpti" : NULL);
    probe->readings.xen.has_console = options ? support_if(!console_is_off(options)) : SUPPORT_UNKNOWN;
    settle_memory(probe, inputs->sysroot, info);
    if (host->l1_variant == VARIANT_SNP)
        probe_l1_debug(probe, inputs);
}
