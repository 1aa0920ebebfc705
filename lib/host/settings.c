/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/settings.h"

#include "lib/base/file.h"
#include "lib/base/hook-protocol.h"
#include "lib/base/input.h"
#include "lib/base/json-file.h"
#include "lib/base/text.h"

const Settings default_settings = {
    .memory_overhead_mib = {[VARIANT_SEV] = 256, [VARIANT_ES] = 256, [VARIANT_SNP] = 256},
    .vmsa_overcommit = 4,
    .hook_timeout_ms = HOOK_TIMEOUT_DEFAULT_MS,
    .nested_emulator = "/usr/bin/nsev-qemu-system-x86_64",
    .firmware = "/usr/share/ovmf/OVMF.fd",
    .measured_firmware = "/usr/share/nsev/OVMF.amdsev.fd",
    .passthrough_firmware = "/usr/share/nsev/passthrough.bin",
    .tenant_images = "/var/lib/libvirt/images/nsev",
    .limits = {.reservations = 16384,
               .reservation_sec = 86400,
               .guests_per_user = 256,
               .events = 10000,
               .relaunches = 5},
};

static void copy_path(JsonFile *file, json_t *value, const char *key, SettingsPath path) {
    const char *text = json_string_value(value);

    if (!text_copy(path, SETTINGS_PATH_SIZE, text) || text_trim(path)[0] != '/' || !text_is_printable(path))
        json_file_complain(file, value, NULL, "\"%s\" takes an absolute path of fewer than %d bytes", key,
                           SETTINGS_PATH_SIZE);
}

static void read_path(JsonFile *file, json_t *object, const char *key, SettingsPath path) {
    if (json_file_get_string(file, object, key))
        copy_path(file, json_object_get(object, key), key, path);
}

static void read_emulators(JsonFile *file, Settings *settings) {
    json_t *list = json_file_get_array(file, file->root, "emulators", JSON_STRING), *item;
    size_t i;

    if (json_array_size(list) > SETTINGS_EMULATORS_MAX) {
        json_file_complain(file, list, NULL, "\"emulators\" may list %d paths at most",
                           SETTINGS_EMULATORS_MAX);
        return;
    }
    json_array_foreach (list, i, item)
        copy_path(file, item, "emulators", settings->emulators[settings->n_emulators++]);
}

static void read_firmware(JsonFile *file, Settings *settings) {
    static const char *const keys[] = {"default", "measured", "passthrough", "snp_loader", NULL};
    static const char *const loaders[] = {"rom", "pflash", NULL};
    json_t *section = json_file_get_object(file, file->root, "firmware");

    json_file_check_keys(file, section, keys);
    read_path(file, section, "default", settings->firmware);
    read_path(file, section, "measured", settings->measured_firmware);
    read_path(file, section, "passthrough", settings->passthrough_firmware);
    settings->snp_firmware_in_flash = json_file_get_word(file, section, "snp_loader", loaders, 0) == 1;
}

static void read_limits(JsonFile *file, Settings *settings) {
    static const char *const keys[] = {"reservations", "reservation_sec", "guests_per_user",
                                       "events",       "relaunches",      NULL};
    json_t *section = json_file_get_object(file, file->root, "limits");

    json_file_check_keys(file, section, keys);
    json_file_get_number(file, section, "reservations", 0, 65536, &settings->limits.reservations);
    json_file_get_number(file, section, "reservation_sec", 1, UINT32_MAX, &settings->limits.reservation_sec);
    json_file_get_number(file, section, "guests_per_user", 0, 65536, &settings->limits.guests_per_user);
    json_file_get_number(file, section, "events", 16, 1000000, &settings->limits.events);
    json_file_get_number(file, section, "relaunches", 0, 1000, &settings->limits.relaunches);
}

int settings_parse(const char *source, const char *text, Settings *ret, Error *error) {
    static const char *const keys[] = {"format",          "memory_overhead_mib",
                                       "vmsa_overcommit", "hook_timeout_ms",
                                       "emulators",       "nested_emulator",
                                       "firmware",        "tenant_images",
                                       "limits",          NULL};
    _cleanup_(json_file_done) JsonFile file = {0};
    Settings settings = default_settings;

    int r = json_file_parse(&file, source, text, error);
    if (r != 0)
        return r;
    json_file_check_keys(&file, file.root, keys);

    json_t *overhead = json_file_get_object(&file, file.root, "memory_overhead_mib");
    json_file_check_keys(&file, overhead, variant_names + 1);
    for (Variant variant = VARIANT_SEV; variant < _VARIANT_MAX; variant++)
        json_file_get_number(&file, overhead, variant_names[variant], 0, MIB,
                             &settings.memory_overhead_mib[variant]);

    json_file_get_number(&file, file.root, "vmsa_overcommit", 1, 1024, &settings.vmsa_overcommit);
    json_file_get_number(&file, file.root, "hook_timeout_ms", 100, 60000, &settings.hook_timeout_ms);
    read_emulators(&file, &settings);
    read_path(&file, file.root, "nested_emulator", settings.nested_emulator);
    read_firmware(&file, &settings);
    read_path(&file, file.root, "tenant_images", settings.tenant_images);
    read_limits(&file, &settings);

    if (file.result == 0)
        *ret = settings;
    return file.result;
}

int settings_load(const char *path, Settings *ret, Error *error) {
    _cleanup_free_ char *text = NULL;

    if (!path && file_is_absent(NSEV_SETTINGS_PATH)) {
        *ret = default_settings;
        return 0;
    }
    path = path ? path : NSEV_SETTINGS_PATH;

    int r = input_read(path, &text, error);
    return r != 0 ? r : settings_parse(input_name(path), text, ret, error);
}

bool emulator_is_distributions(const char *path) {
    return streq(path, "/usr/bin/qemu-system-x86_64") || streq(path, "/usr/bin/kvm") ||
           streq(path, "/usr/bin/qemu-kvm") || streq(path, "/usr/libexec/qemu-kvm");
}

bool settings_trust_emulator(const Settings *settings, const char *path) {
    for (size_t i = 0; i < settings->n_emulators; i++)
        if (streq(path, settings->emulators[i]))
            return true;
    return emulator_is_distributions(path) || streq(path, settings->nested_emulator);
}
