/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <stdio.h>
#include <sys/stat.h>

#include "cli/doctor.h"
#include "cli/libvirt-query.h"
#include "lib/base/file.h"
#include "lib/host/sysroot.h"

/* libvirt's own, whatever nsev's prefix. */
#define HOOK_SCRIPT "/etc/libvirt/hooks/qemu"
#define HOOK_DIRECTORY HOOK_SCRIPT ".d"
#define HOOK_PATH HOOK_DIRECTORY "/nsev"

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
        doctor_report(doctor, check, OUTCOME_PASS, NULL, "%s", path);
    return !problem;
}

static void check_firmware_images(Doctor *doctor) {
    const Settings *settings = &doctor->settings;

    check_file(doctor, "guest-firmware", settings->firmware, MODE_IMAGE, OUTCOME_FAIL,
               "install the ovmf package, or set firmware.default");
    check_file(
        doctor, "measured-firmware", settings->measured_firmware, MODE_IMAGE, OUTCOME_WARN,
        "guests with a measured kernel need OVMF's AmdSev build; put one there, or set firmware.measured");
}

static const char *find_distribution_emulator(const Doctor *doctor) {
    for (const char *const *path = distribution_emulators; *path; path++)
        if (!file_problem(doctor, *path, MODE_PROGRAM))
            return *path;
    return distribution_emulators[0];
}

static void check_emulators(Doctor *doctor) {
    const Settings *settings = &doctor->settings;

    if (doctor->probe.facts.stack == STACK_UPSTREAM)
        check_file(doctor, "emulator", find_distribution_emulator(doctor), MODE_PROGRAM, OUTCOME_FAIL,
                   "install the qemu-system-x86 package");
    else
        check_file(doctor, "emulator", settings->nested_emulator, MODE_PROGRAM, OUTCOME_FAIL,
                   "set nested_emulator to this stack's QEMU");
    for (size_t i = 0; i < settings->n_emulators; i++)
        check_file(doctor, "listed-emulator", settings->emulators[i], MODE_PROGRAM, OUTCOME_WARN,
                   "install it, or take it out of emulators in the settings");
}

/* The time of a link counts, and not that of its target, which an upgrade replaces. */
static bool hook_is_older(const Doctor *doctor, const char *path, double time) {
    struct stat status;

    return !file_problem(doctor, path, MODE_PROGRAM) &&
           lstat(sysroot_path(doctor->sysroot, path).text, &status) == 0 &&
           (double)status.st_ctim.tv_sec + (double)status.st_ctim.tv_nsec / 1e9 <= time;
}

/* libvirt notes only whether there is any hook. If there was, it lists the directory again on each call. */
static bool any_hook_is_older(const Doctor *doctor, double time) {
    _cleanup_(closedirp) DIR *hooks = opendir(sysroot_path(doctor->sysroot, HOOK_DIRECTORY).text);
    char path[sizeof(HOOK_DIRECTORY "/") + NAME_MAX];

    for (struct dirent *entry; hooks && (entry = readdir(hooks));) {
        snprintf(path, sizeof(path), HOOK_DIRECTORY "/%s", entry->d_name);
        if (hook_is_older(doctor, path, time))
            return true;
    }
    return hook_is_older(doctor, HOOK_SCRIPT, time);
}

static void check_hook(Doctor *doctor) {
    LibvirtDaemon daemon = libvirt_find_daemon(doctor->sysroot);
    char remedy[128];

    if (!check_file(doctor, "hook", HOOK_PATH, MODE_PROGRAM, OUTCOME_FAIL,
                    "link nsev-hook there and reload libvirt; until then nothing guards 'virsh start'")) {
        doctor_report(doctor, "hook-noticed", OUTCOME_SKIP, NULL, "the hook is not installed");
    } else if (!daemon.name) {
        doctor_report(doctor, "hook-noticed", OUTCOME_PASS, NULL,
                      "libvirt is not running, and will find the hook when it starts");
    } else if (any_hook_is_older(doctor, daemon.started)) {
        doctor_report(doctor, "hook-noticed", OUTCOME_PASS, NULL, "%s started with hooks in place",
                      daemon.name);
    } else {
        /* A reload serves as well, but leaves no trace. */
        snprintf(remedy, sizeof(remedy), "run 'systemctl restart %s'; running guests go on", daemon.name);
        doctor_report(doctor, "hook-noticed", OUTCOME_WARN, remedy,
                      "%s started before the hook was installed, and ignores it unless it was reloaded since",
                      daemon.name);
    }
}

void doctor_check_installation(Doctor *doctor) {
    check_firmware_images(doctor);
    check_emulators(doctor);
    check_hook(doctor);
}
