/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/table.h"
#include "cli/host/doctor-report.h"
#include "cli/host/probe.h"
#include "lib/base/file.h"
#include "lib/base/input.h"
#include "lib/base/paths.h"
#include "lib/host/sysroot.h"
#include "policy/rules.h"

static OPTION(policy_option, "policy", "FILE", "Check this policy instead of the system's");

/* The file that an option names, or else the host's own. NULL if it has none. */
static const char *choose_file(const char *option, const RootedPath *own) {
    return option ? option : file_is_absent(own->text) ? NULL : own->text;
}

/* Invalid settings leave the defaults in place, so that the other checks still run. */
static void check_settings(Doctor *doctor, const char *option) {
    RootedPath own = sysroot_path(doctor->sysroot, NSEV_SETTINGS_PATH);
    const char *path = choose_file(option, &own);
    _cleanup_(error_done) Error error = {0};

    if (path && settings_load(path, &doctor->settings, &error) != 0)
        doctor_report_reasons(doctor, "settings", OUTCOME_FAIL, "fix the file; nsevd does not start with it",
                              &error.reasons);
    else
        doctor_pass(doctor, "settings", "%s", path ? input_name(path) : "the defaults");
}

static void check_policy(Doctor *doctor, const char *option) {
    RootedPath own = sysroot_path(doctor->sysroot, NSEV_POLICY_PATH);
    const char *path = choose_file(option, &own);
    _cleanup_(policy_done) Policy policy = {0};
    _cleanup_(error_done) Error error = {0};

    if (path && policy_load(path, &policy, &error) != 0)
        doctor_report_reasons(doctor, "policy", OUTCOME_FAIL, "fix the file; nsevd does not start with it",
                              &error.reasons);
    else if (policy.warnings.count > 0)
        doctor_report_reasons(doctor, "policy", OUTCOME_WARN, "review its rules with 'nsevctl policy check'",
                              &policy.warnings);
    else
        doctor_pass(doctor, "policy", "%s", path ? input_name(path) : "the default policy");
}

static void check_sources(Doctor *doctor) {
    if (doctor->probe.disagreements.count > 0)
        doctor_report_reasons(
            doctor, "sources", OUTCOME_WARN,
            "if the BIOS was changed, remove /var/cache/libvirt/qemu/capabilities/*.xml and restart "
            "libvirt",
            &doctor->probe.disagreements);
    else
        doctor_pass(doctor, "sources", "all sources of host facts agree");
}

static void check_nsevd(Doctor *doctor) {
    _cleanup_(error_done) Error error = {0};

    if (doctor->sysroot)
        doctor_skip(doctor, "nsevd", "--sysroot describes another host");
    else if (client_call(CALL_QUERY, "Capacity", &doctor->capacity, &error, "") != 0)
        doctor_report_reasons(doctor, "nsevd", OUTCOME_FAIL,
                              "run 'systemctl start nsevd', and see 'journalctl -u nsevd'", &error.reasons);
    else if (member_is_true(doctor->capacity, "rehearsal"))
        doctor_warn(doctor, "nsevd", "for real guests, run nsevd without --rehearse",
                    "nsevd answers, but is rehearsing: no guest is encrypted");
    else if (member_is_true(doctor->capacity, "stale"))
        doctor_warn(doctor, "nsevd", "check 'virsh list', and see 'journalctl -u nsevd'",
                    "nsevd answers, but is not up to date: %s",
                    member_text(doctor->capacity, "stale_reason"));
    else
        doctor_pass(doctor, "nsevd", "nsevd answers");
}

int command_doctor(_unused_ char **operands, json_t **ret, Error *error) {
    _cleanup_(doctor_done) Doctor doctor = {
        .sysroot = sysroot_option.value,
        .settings = default_settings,
        .checks = json_array(),
    };

    check_settings(&doctor, settings_option.value);
    check_policy(&doctor, policy_option.value);

    int r = probe_from_options(&doctor.settings, &doctor.probe, &doctor.libvirt_error, error);
    if (r != 0)
        return r;
    if (doctor.probe.facts.backend->paravirtual) {
        doctor_check_xen(&doctor);
    } else {
        doctor_check_platform(&doctor);
        check_sources(&doctor);
        doctor_check_qemu_files(&doctor);
    }
    doctor_check_hooks(&doctor);
    check_nsevd(&doctor);
    if (doctor.probe.facts.l1_variant != VARIANT_NONE)
        doctor_check_trust(&doctor);
    if (doctor.capacity)
        doctor_check_guests(&doctor);

    *ret = json_pack("{s:b, s:O}", "healthy", doctor.n_failed == 0, "checks", doctor.checks);
    if (!*ret)
        return -ENOMEM;
    if (doctor.n_failed > 0)
        return refuse(error, REFUSAL_UNSUPPORTED, "%zu of %zu checks failed", doctor.n_failed,
                      json_array_size(doctor.checks));
    return 0;
}

static void print_doctor(json_t *result) {
    static const Style styles[] = {[OUTCOME_PASS] = STYLE_GOOD,
                                   [OUTCOME_SKIP] = STYLE_PLAIN,
                                   [OUTCOME_WARN] = STYLE_WARNING,
                                   [OUTCOME_FAIL] = STYLE_BAD};
    static const char *const labels[] = {"PASS", "SKIP", "WARN", "FAIL"};
    _cleanup_table_ Table table = {.alignment = "lll"};

    FOREACH_ITEM (check, result, "checks") {
        int outcome = word_lookup(outcome_names, member_text(check, "status"));
        const char *remedy = member_text(check, "remedy");

        table_add(&table, styles[outcome], "%s", labels[outcome]);
        table_add_texts(&table, member_text(check, "name"), member_text(check, "message"));
        if (*remedy) {
            table_add_texts(&table, "", "");
            table_add_plain(&table, "remedy: %s", remedy);
        }
    }
    table_print(&table);
}

const Command doctor_commands[] = {
    {"doctor", NULL, "Check this host, and say how to fix what is wrong",
     OPTION_LIST(&settings_option, &policy_option, &probe_options), command_doctor, print_doctor},
    {0},
};
