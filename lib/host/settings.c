/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/settings.h"

#include "lib/base/file.h"
#include "lib/base/hook-protocol.h"
#include "lib/base/input.h"
#include "lib/host/range.h"

const Settings default_settings = {
    .memory_overhead_mib = {[VARIANT_SEV] = 256, [VARIANT_ES] = 256, [VARIANT_SNP] = 256},
    .host_reserve_mib = 1024,
    .passthrough_memory_percent = 50,
    .gpa_granule_mib = GRANULE_DEFAULT_MIB,
    .vmsa_overcommit = 4,
    .hook_timeout_ms = HOOK_TIMEOUT_DEFAULT_MS,
    .observe_every_sec = 300,
    .nested_emulator = "/usr/bin/nsev-qemu-system-x86_64",
    .firmware = "/usr/share/ovmf/OVMF.fd",
    .measured_firmware = "/usr/share/nsev/OVMF.amdsev.fd",
    .passthrough_firmware = "/usr/share/nsev/passthrough.bin",
    .tenant_images = "/var/lib/libvirt/images/nsev",
    .limits = {.reservations = 16384,
               .reservation_sec = 86400,
               .guests_per_user = 256,
               .storage_mib_per_user = 65536,
               .events = 10000,
               .relaunches = 5},
    .kds = {.url = KDS_AMD_URL, .timeout_sec = 30},
};

typedef enum SettingKind {
    SETTING_NUMBER,
    SETTING_MIB,
    SETTING_PATH,
    SETTING_URL,
    SETTING_EMULATORS,
    SETTING_LOADER,
} SettingKind;

typedef struct Setting {
    const char *section; /* NULL at the top of the file */
    const char *key;
    SettingKind kind;
    size_t offset;
    uint64_t min, max;
} Setting;

#define NUMBER(field, min, max) SETTING_NUMBER, offsetof(Settings, field), (min), (max)
#define SIZE(field, min, max) SETTING_MIB, offsetof(Settings, field), (min), (max)
#define OF_KIND(kind, field) (kind), offsetof(Settings, field), 0, 0

/* A section's settings stand together. */
static const Setting all_settings[] = {
    {"memory_overhead_mib", "sev", SIZE(memory_overhead_mib[VARIANT_SEV], 0, MIB)},
    {"memory_overhead_mib", "sev-es", SIZE(memory_overhead_mib[VARIANT_ES], 0, MIB)},
    {"memory_overhead_mib", "sev-snp", SIZE(memory_overhead_mib[VARIANT_SNP], 0, MIB)},
    {NULL, "host_reserve_mib", SIZE(host_reserve_mib, 0, UINT32_MAX)},
    {NULL, "passthrough_memory_percent", NUMBER(passthrough_memory_percent, 0, 100)},
    {NULL, "gpa_granule_mib", SIZE(gpa_granule_mib, GRANULE_MIN_MIB, MIB)},
    {NULL, "vmsa_overcommit", NUMBER(vmsa_overcommit, 1, 1024)},
    {NULL, "hook_timeout_ms", NUMBER(hook_timeout_ms, 100, 60000)},
    {NULL, "observe_every_sec", NUMBER(observe_every_sec, 1, 86400)},
    {NULL, "emulators", OF_KIND(SETTING_EMULATORS, emulators)},
    {NULL, "nested_emulator", OF_KIND(SETTING_PATH, nested_emulator)},
    {"firmware", "default", OF_KIND(SETTING_PATH, firmware)},
    {"firmware", "measured", OF_KIND(SETTING_PATH, measured_firmware)},
    {"firmware", "passthrough", OF_KIND(SETTING_PATH, passthrough_firmware)},
    {"firmware", "snp_loader", OF_KIND(SETTING_LOADER, snp_firmware_in_flash)},
    {NULL, "tenant_images", OF_KIND(SETTING_PATH, tenant_images)},
    {"limits", "reservations", NUMBER(limits.reservations, 0, 65536)},
    {"limits", "reservation_sec", NUMBER(limits.reservation_sec, 1, UINT32_MAX)},
    {"limits", "guests_per_user", NUMBER(limits.guests_per_user, 0, 65536)},
    {"limits", "storage_mib_per_user", SIZE(limits.storage_mib_per_user, 0, UINT32_MAX)},
    {"limits", "events", NUMBER(limits.events, 16, 1000000)},
    {"limits", "relaunches", NUMBER(limits.relaunches, 0, 1000)},
    {"kds", "url", OF_KIND(SETTING_URL, kds.url)},
    {"kds", "timeout_sec", NUMBER(kds.timeout_sec, 1, 86400)},
};

static const Setting *const settings_end = all_settings + ELEMENTSOF(all_settings);

static const char *const loader_names[] = {"rom", "pflash", NULL};

static void copy_path(JsonFile *file, json_t *value, const char *key, SettingsPath path) {
    const char *text = json_string_value(value);

    if (!text_copy(path, SETTINGS_PATH_SIZE, text) || text_trim(path)[0] != '/' || !text_is_printable(path))
        json_file_complain(file, value, NULL, "\"%s\" takes an absolute path of fewer than %d bytes", key,
                           SETTINGS_PATH_SIZE);
}

static void read_emulators(JsonFile *file, Settings *settings) {
    json_t *list = json_file_get_array(file, file->root, "emulators", JSON_STRING);

    if (json_array_size(list) > SETTINGS_EMULATORS_MAX)
        json_file_complain(file, list, NULL, "\"emulators\" may list %d paths at most",
                           SETTINGS_EMULATORS_MAX);
    else
        FOREACH_ELEMENT (item, list)
            copy_path(file, item, "emulators", settings->emulators[settings->n_emulators++]);
}

static json_t *holder_of(json_t *root, const Setting *setting) {
    return setting->section ? json_object_get(root, setting->section) : root;
}

static void read_setting(JsonFile *file, const Setting *setting, Settings *settings) {
    json_t *holder = holder_of(file->root, setting);
    void *field = (char *)settings + setting->offset;

    switch (setting->kind) {
    case SETTING_NUMBER:
        json_file_get_number(file, holder, setting->key, setting->min, setting->max, field);
        break;
    case SETTING_MIB:
        json_file_get_mib(file, holder, setting->key, setting->min, setting->max, field);
        break;
    case SETTING_PATH:
        if (json_file_get_string(file, holder, setting->key))
            copy_path(file, json_object_get(holder, setting->key), setting->key, field);
        break;
    case SETTING_URL:
        json_file_get_text(file, holder, setting->key, field, SETTINGS_PATH_SIZE);
        if (!url_is_http(field))
            json_file_complain(file, holder, setting->key, "\"%s\" must begin with https:// or http://",
                               setting->key);
        break;
    case SETTING_EMULATORS:
        read_emulators(file, settings);
        break;
    case SETTING_LOADER:
        *(bool *)field = json_file_get_word(file, holder, setting->key, loader_names, 0) == 1;
        break;
    }
}

/* The top of the file is the section NULL, whose members include the other sections. */
static void check_keys(JsonFile *file, json_t *object, const char *section) {
    const char *keys[ELEMENTSOF(all_settings) + 2] = {section ? NULL : "format"};
    size_t n_keys = !section;

    for (const Setting *setting = all_settings; setting < settings_end; setting++)
        if (streq_ptr(setting->section, section)) {
            keys[n_keys++] = setting->key;
        } else if (!section && !words_contain(keys, setting->section)) {
            keys[n_keys++] = setting->section;
            check_keys(file, json_file_get_object(file, object, setting->section), setting->section);
        }
    json_file_check_keys(file, object, keys);
}

static int parse_file(JsonFile *file, const char *source, const char *text, Settings *ret, Error *error) {
    Settings settings = default_settings;

    int r = json_file_parse(file, source, text, error);
    if (r != 0)
        return r;

    check_keys(file, file->root, NULL);
    for (const Setting *setting = all_settings; setting < settings_end; setting++)
        read_setting(file, setting, &settings);
    if (settings.gpa_granule_mib % GRANULE_MIN_MIB != 0)
        json_file_complain(file, file->root, "gpa_granule_mib",
                           "\"gpa_granule_mib\" must be a multiple of %d, the size of a large page",
                           GRANULE_MIN_MIB);
    if (file->result == 0)
        *ret = settings;
    return file->result;
}

/* Leaves `file` empty if there is none to read. */
static int load_file(JsonFile *file, const char *path, Settings *ret, Error *error) {
    _cleanup_free_ char *text = NULL;

    if (!path && file_is_absent(NSEV_SETTINGS_PATH)) {
        *ret = default_settings;
        return 0;
    }
    path = path ? path : NSEV_SETTINGS_PATH;

    int r = input_read(path, &text, error);
    return r != 0 ? r : parse_file(file, input_name(path), text, ret, error);
}

int settings_parse(const char *source, const char *text, Settings *ret, Error *error) {
    _cleanup_(json_file_done) JsonFile file = {0};

    return parse_file(&file, source, text, ret, error);
}

int settings_load(const char *path, Settings *ret, Error *error) {
    _cleanup_(json_file_done) JsonFile file = {0};

    return load_file(&file, path, ret, error);
}

static json_t *emulators_to_json(const Settings *settings) {
    json_t *list = json_array();

    for (size_t i = 0; i < settings->n_emulators; i++)
        json_build_item(&list, json_string(settings->emulators[i]));
    return list;
}

static json_t *value_to_json(const Setting *setting, const Settings *settings) {
    const void *field = (const char *)settings + setting->offset;

    switch (setting->kind) {
    case SETTING_NUMBER:
    case SETTING_MIB:
        return json_integer((json_int_t)(*(const uint64_t *)field));
    case SETTING_PATH:
    case SETTING_URL:
        return json_string(field);
    case SETTING_LOADER:
        return json_string(loader_names[*(const bool *)field]);
    default:
        return emulators_to_json(settings);
    }
}

static json_t *setting_to_json(const Setting *setting, const Settings *settings, json_t *root) {
    json_t *written = json_object_get(holder_of(root, setting), setting->key);
    json_t *name =
        setting->section ? json_sprintf("%s.%s", setting->section, setting->key) : json_string(setting->key);

    return json_pack("{s:o, s:o, s:s, s:o}", "name", name, "value", value_to_json(setting, settings),
                     "source", written && !json_is_null(written) ? "file" : "default", "default",
                     value_to_json(setting, &default_settings));
}

int settings_describe(const char *path, json_t **ret, Error *error) {
    _cleanup_(json_file_done) JsonFile file = {0};
    _cleanup_json_ json_t *list = json_array();
    Settings settings;

    int r = load_file(&file, path, &settings, error);
    if (r != 0)
        return r;
    for (const Setting *setting = all_settings; setting < settings_end; setting++)
        json_build_item(&list, setting_to_json(setting, &settings, file.root));

    _cleanup_free_ char *source = file.source ? text_escape(file.source) : NULL;
    *ret = json_pack("{s:s?, s:O}", "file", source, "settings", list);
    return *ret ? 0 : -ENOMEM;
}

const char *const distribution_emulators[] = {"/usr/bin/qemu-system-x86_64", "/usr/bin/kvm",
                                              "/usr/bin/qemu-kvm", "/usr/libexec/qemu-kvm", NULL};

bool url_is_http(const char *url) {
    return !isempty(startswith(url, "https://")) || !isempty(startswith(url, "http://"));
}

bool emulator_is_distributions(const char *path) {
    return words_contain(distribution_emulators, path);
}
