/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/nested.h"

#include "lib/host/sysroot.h"
#include "lib/sev/guest-device.h"

static uint64_t read_count(const char *root, const char *path) {
    uint64_t count = sysroot_read_number(root, path, 10);

    return count > INT32_MAX ? AMOUNT_UNKNOWN : count;
}

/* "0xBASE 0xSIZE", in bytes. */
static bool add_window(RangeSet *windows, char *line) {
    uint64_t bytes[2];

    if (!text_to_numbers(text_trim(line), " ", 16, UINT64_MAX, bytes, 2) || bytes[0] % MIB != 0 ||
        bytes[1] % MIB != 0 || bytes[1] == 0)
        return false;

    Range window = {bytes[0] / MIB, bytes[1] / MIB};
    if (window.base_mib < LOW_MEMORY_MIB || range_end(window) > AMOUNT_MAX || windows->count == RANGES_MAX ||
        range_set_overlaps(windows, window))
        return false;
    windows->items[windows->count++] = window;
    return true;
}

static void read_windows(const char *root, NestedReading *nested) {
    _cleanup_free_ char *text = sysroot_read(root, NESTED_SYSFS "/windows");

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (*line && !add_window(&nested->windows, line))
            nested->ignored_windows++;
    range_set_sort(&nested->windows);
}

NestedReading nested_read(const char *sysroot) {
    _cleanup_free_ char *variant = sysroot_read(sysroot, NESTED_SYSFS "/variant");
    NestedReading nested = {
        .present = sysroot_has(sysroot, NESTED_SYSFS),
        .version = read_count(sysroot, NESTED_SYSFS "/version"),
        .variant = variant_from_name(variant),
        .asids = read_count(sysroot, NESTED_SYSFS "/asids"),
        .vmsa_pool = read_count(sysroot, NESTED_SYSFS "/vmsa_pool/size"),
    };

    read_windows(sysroot, &nested);
    return nested;
}

json_t *nested_to_json(const NestedReading *nested) {
    /* clang-format off */
    return json_pack("{s:o, s:s?, s:o, s:o, s:o}",
                     "version", amount_to_json(nested->version),
                     "variant", nested->variant == VARIANT_NONE ? NULL : variant_names[nested->variant],
                     "asids", amount_to_json(nested->asids),
                     "vmsa_pool", amount_to_json(nested->vmsa_pool),
                     "windows", range_set_to_json(&nested->windows));
    /* clang-format on */
}

VmsaCounters nested_read_vmsa_counters(void) {
    return (VmsaCounters){sysroot_read_number(NULL, NESTED_SYSFS "/vmsa_pool/swaps", 10),
                          sysroot_read_number(NULL, NESTED_SYSFS "/vmsa_pool/waits", 10)};
}

int own_policy_read(const char *sysroot, uint64_t *ret, Error *error) {
    OwnReport own;

    if (sysroot) {
        _cleanup_free_ char *recording = sysroot_read(sysroot, "/dev/sev-guest");
        uint64_t failure = lines_number(recording, "errno", 10);

        *ret = lines_number(recording, "policy", 16);
        return failure > INT16_MAX ? 0 : own_report_fault(-(int)failure, error);
    }

    int r = own_report_get((uint8_t[REPORT_DATA_SIZE]){0}, &own, error);
    if (r == 0)
        *ret = REPORT_NUMBER(&own.report, policy);
    return r;
}
