/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/choice.h"
#include "lib/base/json-file.h"

#define KDS_AMD_URL "https://kdsintf.amd.com"

#define SETTINGS_PATH_SIZE 512
#define SETTINGS_EMULATORS_MAX 8

typedef char SettingsPath[SETTINGS_PATH_SIZE];

/* The contents of nsevd.json. */
typedef struct Settings {
    uint64_t memory_overhead_mib[_VARIANT_MAX];
    uint64_t host_reserve_mib;           /* what a probe keeps back from guests */
    uint64_t passthrough_memory_percent; /* its share of the rest, where both mechanisms draw on that */
    uint64_t gpa_granule_mib;
    uint64_t vmsa_overcommit;
    uint64_t hook_timeout_ms;
    uint64_t observe_every_sec;

    SettingsPath emulators[SETTINGS_EMULATORS_MAX]; /* trusted besides the distribution's */
    size_t n_emulators;
    SettingsPath nested_emulator;

    SettingsPath firmware;
    SettingsPath measured_firmware; /* has room for kernel hashes */
    SettingsPath passthrough_firmware;
    bool snp_firmware_in_flash;

    /* A caller other than root may use only the files in its own tenant's directory under this one. */
    SettingsPath tenant_images;

    struct {
        uint64_t reservations;
        uint64_t reservation_sec;
        uint64_t guests_per_user;      /* definitions and reservations, for a caller other than root */
        uint64_t storage_mib_per_user; /* for such a caller, if its rule has no such quota */
        uint64_t events;               /* the length of the audit trail */
        uint64_t relaunches;           /* of one guest in ten minutes */
    } limits;

    /* Only for nsevctl, on a tenant's machine. */
    struct {
        SettingsPath url;
        uint64_t timeout_sec;
    } kds;
} Settings;

extern const Settings default_settings;

int settings_parse(const char *source, const char *text, Settings *ret, Error *error);
/* With no path, reads the system's file if there is one. */
int settings_load(const char *path, Settings *ret, Error *error);
/* Loads in the same way. Gives the "file" that was read, or null, and each setting's value and source. */
int settings_describe(const char *path, json_t **ret, Error *error);

/* Where distributions put their QEMU. */
extern const char *const distribution_emulators[];

bool url_is_http(const char *url);
bool emulator_is_distributions(const char *path);
