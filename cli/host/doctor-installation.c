/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <stdio.h>
#include <sys/stat.h>

#include "cli/host/doctor-report.h"
#include "cli/host/libvirt-query.h"
#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "lib/host/pools.h"
#include "lib/host/target.h"

/* These paths are libvirt's, so they do not follow nsev's prefix. */
#define HOOKS "/etc/libvirt/hooks"
#define QEMU_CONF "/etc/libvirt/qemu.conf"

/* What is wrong with a file that needs one of the `mode` bits, or NULL. */
static const char *file_problem(const Doctor *doctor, const char *path, mode_t mode) {
    struct stat status;

    if (stat(sysroot_path(doctor->sysroot, path).text, &status) < 0)
        return strerror(errno);
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return "Empty, or not a file";
    if (!(status.st_mode & mode))
        return mode & S_IXUSR ? "Not executable" : "Readable only by its owner";
    return NULL;
}

#define MODE_IMAGE (S_IRGRP | S_IROTH)
#define MODE_PROGRAM (S_IXUSR | S_IXGRP | S_IXOTH)

static bool check_file(Doctor *doctor, const char *check, const char *path, mode_t mode, Outcome if_bad,
                       const char *remedy) {
    const char *problem = file_problem(doctor, path, mode);

    if (problem)
        doctor_report(doctor, check, if_bad, remedy, "%s: %s", path, problem);
    else
        doctor_pass(doctor, check, "%s", path);
    return !problem;
}

static void check_firmware_images(Doctor *doctor) {
    const HostFacts *host = &doctor->probe.facts;
    const Settings *settings = &doctor->settings;

    if (host->passthrough.present)
        check_file(doctor, "passthrough-firmware", settings->passthrough_firmware, MODE_IMAGE, OUTCOME_FAIL,
                   "install nsev's passthrough firmware there, or set firmware.passthrough");
    check_file(doctor, "guest-firmware", settings->firmware, MODE_IMAGE,
               host->passthrough.present && !host->virtualization.present ? OUTCOME_WARN : OUTCOME_FAIL,
               "install the ovmf package, or set firmware.default");
    check_file(
        doctor, "measured-firmware", settings->measured_firmware, MODE_IMAGE, OUTCOME_WARN,
        "guests with a measured kernel need OVMF's AmdSev build; install the nsev-ovmf package, or set "
        "firmware.measured");
}

static void check_emulators(Doctor *doctor) {
    const Settings *settings = &doctor->settings;
    const HostFacts *host = &doctor->probe.facts;

    check_file(doctor, "emulator", host_emulator(host, settings, doctor->sysroot), MODE_PROGRAM, OUTCOME_FAIL,
               host->backend->emulator_remedy);
    for (size_t i = 0; i < settings->n_emulators; i++)
        check_file(doctor, "listed-emulator", settings->emulators[i], MODE_PROGRAM, OUTCOME_WARN,
                   "install it, or take it out of emulators in the settings");
}

static void check_l0(Doctor *doctor) {
    const HostFacts *host = &doctor->probe.facts;
    const KvmReading *kvm = &doctor->probe.readings.kvm;
    bool snp = host->virtualization.variants[VARIANT_SNP];
    uint64_t asids =
        snp ? doctor->probe.asids.es_snp : MAX_OF(doctor->probe.asids.es_snp, doctor->probe.asids.sev);

    if (!kvm->has_nested_sev)
        doctor_skip(doctor, "l0", "this kernel lacks nsev's patches, so no guest can be an L1");
    else if (!kvm->nested_sev)
        doctor_warn(doctor, "l0", "load kvm_amd with nested=1 and nested_sev=1",
                    "kvm_amd has nesting off, so no guest can be an L1");
    else if (asids < 2)
        doctor_warn(doctor, "l0", pool_remedy(host, POOL_ASID_ES_SNP),
                    "an L1 would take the only ASID, and have none for its guests");
    else
        doctor_pass(doctor, "l0", "guests can be L1s%s",
                    snp ? "; as SNP is on, only an SNP L1 can have ASIDs" : "");

    if (host->l0.present)
        check_file(doctor, "l0-emulator", doctor->settings.nested_emulator, MODE_PROGRAM, OUTCOME_WARN,
                   "an L1 needs nsev's QEMU; install the nsev-qemu package, or set nested_emulator");
}

/* Turns the comments of a libvirt configuration file into spaces. */
static void blank_comments(char *text) {
    for (char quote = '\0'; *text; text++)
        if (*text == quote)
            quote = '\0';
        else if (!quote && strchr("\"'", *text))
            quote = *text;
        else if (!quote && *text == '#')
            memset(text, ' ', strcspn(text, "\n"));
}

static bool acl_allows(const char *configuration, const char *device) {
    const char *list = strstr(configuration, "cgroup_device_acl");
    const char *end = list ? strchr(list, ']') : NULL;
    size_t length = strlen(device);

    for (const char *at = end ? strstr(list, device) : NULL; at && at < end; at = strstr(at + length, device))
        if (strchr("\"'", at[-1]) && at[length] == at[-1])
            return true;
    return false;
}

/* libvirt gives /dev/sev only to a guest with <launchSecurity>. */
static void check_device_acl(Doctor *doctor) {
    const HostFacts *host = &doctor->probe.facts;
    const char *const devices[] = {"/dev/kvm", "/dev/sev", host->backend->memory_device, NULL};
    ShortText missing = {0};

    if (!host_needs_snp_arguments(host) || !host->virtualization.variants[VARIANT_SNP]) {
        doctor_pass(doctor, "device-acl", "libvirt allows every device that guests need here");
        return;
    }

    _cleanup_free_ char *configuration = NULL;
    int r = file_read_all(sysroot_path(doctor->sysroot, QEMU_CONF).text, MIB, &configuration);
    if (r < 0 && r != -ENOENT) {
        doctor_warn(doctor, "device-acl", "run this as root", "cannot read " QEMU_CONF ": %s", strerror(-r));
        return;
    }
    if (configuration)
        blank_comments(configuration);
    for (const char *const *device = devices; *device; device++)
        if (!configuration || !acl_allows(configuration, *device))
            TEXT_APPEND(missing.text, "%s%s", *missing.text ? ", " : "", *device);

    if (!*missing.text)
        doctor_pass(doctor, "device-acl", "cgroup_device_acl allows what SNP guests open");
    else
        doctor_fail(doctor, "device-acl",
                    "uncomment the list in " QEMU_CONF
                    ", as it replaces the default one, extend it, and restart libvirt",
                    "SNP is set up through QEMU arguments here, so cgroup_device_acl must list %s",
                    missing.text);
}

/* Uses the time of the link and not of its target, which an upgrade replaces. */
static bool hook_is_older(const Doctor *doctor, const char *path, double time) {
    struct stat status;

    return !file_problem(doctor, path, MODE_PROGRAM) &&
           lstat(sysroot_path(doctor->sysroot, path).text, &status) == 0 &&
           (double)status.st_ctim.tv_sec + (double)status.st_ctim.tv_nsec / 1e9 <= time;
}

/* At start, libvirt notes only whether any hook exists. If so, it rereads the directory on each call. */
static bool any_hook_is_older(const Doctor *doctor, double time) {
    const char *driver = doctor_driver(doctor)->name;
    _cleanup_(closedirp) DIR *hooks =
        opendir(sysroot_path(doctor->sysroot, short_text(HOOKS "/%s.d", driver).text).text);

    for (struct dirent *entry; hooks && (entry = readdir(hooks));)
        if (hook_is_older(doctor, short_text(HOOKS "/%s.d/%s", driver, entry->d_name).text, time))
            return true;
    return hook_is_older(doctor, short_text(HOOKS "/%s", driver).text, time);
}

static void check_hook(Doctor *doctor, LibvirtDaemon daemon) {
    ShortText path = short_text(HOOKS "/%s.d/nsev", doctor_driver(doctor)->name);

    if (!check_file(doctor, "hook", path.text, MODE_PROGRAM, OUTCOME_FAIL,
                    "link nsev-hook there and reload libvirt; until then nsev cannot check 'virsh start'"))
        doctor_skip(doctor, "hook-noticed", "the hook is not installed");
    else if (!daemon.name)
        doctor_pass(doctor, "hook-noticed", "libvirt is not running, and will find the hook when it starts");
    else if (any_hook_is_older(doctor, daemon.started))
        doctor_pass(doctor, "hook-noticed", "%s started with hooks in place", daemon.name);
    else /* A reload works too, but cannot be detected. */
        doctor_warn(doctor, "hook-noticed",
                    short_text("run 'systemctl restart %s'; running guests go on", daemon.name).text,
                    "%s started before the hook was installed, and ignores it unless it was reloaded since",
                    daemon.name);
}

static void check_filter(Doctor *doctor, LibvirtDaemon daemon) {
    _cleanup_free_ char *maps = sysroot_read(doctor->sysroot, short_text("/proc/%ld/maps", daemon.pid).text);

    if (!daemon.name)
        doctor_skip(doctor, "filter", "libvirt is not running");
    else if (!maps)
        doctor_skip(doctor, "filter", "only root can see what %s has loaded", daemon.name);
    else if (strstr(maps, "/" FILTER_FILE))
        doctor_pass(doctor, "filter", "%s has loaded " FILTER_FILE, daemon.name);
    else
        doctor_fail(doctor, "filter",
                    short_text("check that 'systemctl cat %s' shows nsev-filter.conf and nothing else sets "
                               "LD_PRELOAD, then run 'systemctl restart %s'; running guests go on",
                               daemon.name, daemon.name)
                        .text,
                    "%s has not loaded " FILTER_FILE
                    ", so virt-install and the like cannot start nsev's guests",
                    daemon.name);
}

void doctor_check_qemu_files(Doctor *doctor) {
    check_firmware_images(doctor);
    check_emulators(doctor);
    if (doctor->probe.facts.backend->can_be_l0 && doctor->probe.facts.virtualization.present)
        check_l0(doctor);
    check_device_acl(doctor);
}

void doctor_check_hooks(Doctor *doctor) {
    LibvirtDaemon daemon = libvirt_find_daemon(doctor_driver(doctor), doctor->sysroot);

    check_hook(doctor, daemon);
    check_filter(doctor, daemon);
}
