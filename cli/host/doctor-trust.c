/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* A passthrough guest is only as safe as the L1 that it runs in. */

#include "cli/host/doctor-report.h"
#include "lib/base/paths.h"
#include "lib/host/storage.h"
#include "lib/host/sysroot.h"
#include "lib/sev/guest-device.h"
#include "lib/sev/guest-policy.h"

/* Fetches L1's attestation report once, for two checks. */
static void check_own_report(Doctor *doctor) {
    _cleanup_(error_done) Error error = {0};
    bool snp = doctor->probe.facts.l1_variant == VARIANT_SNP;
    uint64_t policy = AMOUNT_UNKNOWN;

    int r = snp ? own_policy_read(doctor->sysroot, &policy, &error) : 0;
    if (r == OWN_REPORTS_LOST)
        doctor_report_reasons(doctor, "l1-reports", OUTCOME_FAIL,
                              "drain and reboot L1; until then its passthrough guests get no evidence",
                              &error.reasons);
    else if (r == 0 && policy != AMOUNT_UNKNOWN)
        doctor_pass(doctor, "l1-reports", "the Secure Processor reports on this L1");

    if (!snp)
        doctor_skip(
            doctor, "l1-debug",
            "only an SNP guest can learn its own policy; check this L1's with 'nsevctl session verify'");
    else if (r == OWN_REPORTS_LOST)
        doctor_skip(doctor, "l1-debug", "there is no report to read the policy from");
    else if (r != 0)
        doctor_report_reasons(doctor, "l1-debug", OUTCOME_WARN,
                              "run this as root, with the sev-guest module loaded", &error.reasons);
    else if (policy == AMOUNT_UNKNOWN)
        doctor_skip(doctor, "l1-debug", "--sysroot has no recording of /dev/sev-guest");
    else if (sev_policy_allows_debug(VARIANT_SNP, policy))
        doctor_warn(doctor, "l1-debug", "launch L1 with bit 19 of its policy clear, and replace its keys",
                    "L0 may debug this L1, and so read it and all its passthrough guests");
    else
        doctor_pass(doctor, "l1-debug", "this L1's policy forbids debugging");
}

static void check_swap(Doctor *doctor) {
    _cleanup_free_ char *table = sysroot_read(doctor->sysroot, "/proc/swaps");
    _cleanup_(string_list_done) StringList exposed = {0};

    /* The first line has the headings. */
    for (char *rest = table, *line; (line = strsep(&rest, "\n"));) {
        line[strcspn(line, " \t")] = '\0';
        if (*line == '/' && storage_of_path(doctor->sysroot, storage_unescape(line)) != STORAGE_ENCRYPTED)
            string_list_say(&exposed,
                            "nothing shows that %s is encrypted, so L0 may read what is swapped out", line);
    }

    if (exposed.count > 0)
        doctor_report_reasons(doctor, "l1-swap", OUTCOME_WARN, "run 'swapoff -a', or put swap on dm-crypt",
                              &exposed);
    else
        doctor_pass(doctor, "l1-swap", "no swap is on unencrypted storage");
}

static void check_ledger(Doctor *doctor) {
    const char *reported = member_text(doctor->capacity, "state_directory");
    const char *directory = *reported == '/' ? reported : NSEV_STATE_DIR;
    Storage storage = storage_of_path(doctor->sysroot, directory);

    if (storage == STORAGE_UNKNOWN)
        doctor_skip(doctor, "l1-ledger", "the table of mounts cannot be read");
    else if (storage == STORAGE_EXPOSED)
        doctor_warn(doctor, "l1-ledger", "put L1's disk on LUKS, and attest L1 before it gets the key",
                    "nothing shows that %s is encrypted, so L0 may read and change the ledger", directory);
    else
        doctor_pass(doctor, "l1-ledger", "%s is encrypted, or only in memory", directory);
}

void doctor_check_trust(Doctor *doctor) {
    check_own_report(doctor);
    check_swap(doctor);
    check_ledger(doctor);
}
