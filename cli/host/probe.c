/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <inttypes.h>
#include <sys/stat.h>

#include "cli/common/table.h"
#include "cli/host/libvirt-query.h"
#include "cli/host/probe.h"
#include "lib/base/input.h"
#include "lib/base/text.h"
#include "lib/host/pools.h"

static int parse_cpuid(const char *text, CpuidLeaf *ret, Error *error) {
    uint32_t *const registers[] = {&ret->eax, &ret->ebx, &ret->ecx, &ret->edx};
    _cleanup_free_ char *copy = strdup(text);
    char *rest = copy;

    if (!copy)
        return -ENOMEM;
    for (size_t i = 0; i < ELEMENTSOF(registers); i++) {
        char *word = strsep(&rest, ",");
        uint64_t value;

        if (!word || !text_to_uint64(text_trim(word), 16, &value) || value > UINT32_MAX ||
            (rest && i == ELEMENTSOF(registers) - 1))
            return refuse(error, REFUSAL_INVALID,
                          "--cpuid takes four hexadecimal registers, such as 1b,4173,1fd,64, not \"%.80s\"",
                          text);
        *registers[i] = (uint32_t)value;
    }
    return 0;
}

int probe_from_arguments(const Arguments *arguments, const Settings *settings, Probe *ret, Error *silence,
                         Error *error) {
    const char *const *options = arguments->options, *version = options[OPTION_LIBVIRT_VERSION];
    ProbeInputs inputs = {.sysroot = options[OPTION_SYSROOT]};
    _cleanup_free_ char *domcaps = NULL;
    uint64_t running_version = 0;
    CpuidLeaf cpuid = {0};
    struct stat status;
    int r = 0;

    if (inputs.sysroot && (stat(inputs.sysroot, &status) < 0 || !S_ISDIR(status.st_mode)))
        r = refuse(error, REFUSAL_INVALID, "--sysroot takes a directory, and \"%.200s\" is none",
                   inputs.sysroot);
    if (version && !libvirt_version_parse(version, &inputs.libvirt_version))
        r = refuse(error, REFUSAL_INVALID, "--libvirt-version takes a version such as 11.3.0, not \"%.40s\"",
                   version);
    if (options[OPTION_CPUID]) {
        keep_first(&r, parse_cpuid(options[OPTION_CPUID], &cpuid, error));
        inputs.cpuid = &cpuid;
    }
    if (options[OPTION_DOMCAPS])
        keep_first(&r, input_read(options[OPTION_DOMCAPS], &domcaps, error));
    if (r != 0)
        return r;

    if (!domcaps && !inputs.sysroot && libvirt_query(&domcaps, &running_version, silence) == -ENOMEM)
        return -ENOMEM;
    if (!version)
        inputs.libvirt_version = running_version;
    inputs.domcaps = domcaps;
    return host_probe(&inputs, settings, ret, error);
}

static json_t *pools_to_json(const HostFacts *host, const Settings *settings) {
    Amounts totals = host_pool_totals(host, settings);
    _cleanup_json_ json_t *pools = json_array();

    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        if (host_has_pool(host, pool) &&
            json_array_append_new(pools,
                                  json_pack("{s:s, s:s, s:o}", "name", pool_names[pool], "unit",
                                            pool_unit(pool), "total", amount_to_json(totals.of[pool]))) < 0)
            return NULL;
    return TAKE_PTR(pools);
}

static int load_facts(const Arguments *arguments, HostFacts *ret, Error *error) {
    const char *const *options = arguments->options;

    if (options[OPTION_SYSROOT] || options[OPTION_CPUID] || options[OPTION_DOMCAPS] ||
        options[OPTION_LIBVIRT_VERSION])
        return refuse(error, REFUSAL_INVALID,
                      "--host-facts takes the place of a probe; leave out the probe's inputs");
    return host_facts_load(options[OPTION_HOST_FACTS], ret, error);
}

int command_probe(const Arguments *arguments, json_t **ret, Error *error) {
    bool replay = arguments->options[OPTION_HOST_FACTS] != NULL;
    _cleanup_(error_done) Error silence = {0};
    _cleanup_(probe_done) Probe probe = {0};
    Settings settings;

    int r = settings_load(arguments->options[OPTION_SETTINGS], &settings, error);
    if (r == 0)
        r = replay ? load_facts(arguments, &probe.facts, error)
                   : probe_from_arguments(arguments, &settings, &probe, &silence, error);
    if (r != 0)
        return r;

    string_list_extend(&probe.warnings, &silence.reasons);
    *ret = replay ? host_facts_to_json(&probe.facts) : probe_to_json(&probe);
    return json_object_set_new(*ret, "pools", pools_to_json(&probe.facts, &settings)) < 0 ? -ENOMEM : 0;
}

static void add_row(Table *table, const char *label, const char *value, const char *source) {
    table_add(table, STYLE_HEADING, "%s:", label);
    table_add(table, *value ? STYLE_PLAIN : STYLE_WARNING, "%s", *value ? value : "unknown");
    table_add_plain(table, "%s%s", *value && *source ? "from " : "", *value ? source : "");
}

static void add_amount(Table *table, const char *label, json_t *amount, const char *unit,
                       const char *source) {
    char text[64] = "";

    if (json_is_integer(amount))
        snprintf(text, sizeof(text), "%" JSON_INTEGER_FORMAT "%s%s", json_integer_value(amount),
                 *unit ? " " : "", unit);
    add_row(table, label, text, source);
}

static const char *source_of_pool(json_t *sources, const char *pool) {
    static const char *const keys[_POOL_MAX] = {
        [POOL_ASID_SEV] = "asids_sev",
        [POOL_ASID_ES_SNP] = "asids_es_snp",
        [POOL_ASID_SNP] = "asids_es_snp",
        [POOL_ASID_ES] = "asids_es_snp",
        [POOL_MEMORY_VIRTUALIZATION] = "memory_mib",
        [POOL_MEMORY_PASSTHROUGH] = "passthrough_memory_mib",
        [POOL_RMP] = "rmp_mib",
        [POOL_GPA] = "gpa_windows",
        [POOL_VMSA] = "vmsa_pool",
        [POOL_HUGE_PAGES] = "huge_pages_mib",
    };
    int index = word_lookup(pool_names, pool);

    return index < 0 ? "" : member_text(sources, keys[index]);
}

static void print_figures(json_t *result) {
    json_t *sources = json_object_get(result, "sources"), *tcb = json_object_get(result, "tcb"), *pool;
    json_t *firmware = json_object_get(json_object_get(result, "readings"), "firmware");
    const char *l1 = member_text(json_object_get(result, "l1"), "variant");
    uint64_t libvirt = member_number(result, "libvirt_version");
    _cleanup_table_ Table table = {.alignment = "lll"};
    char version[64] = "";
    size_t i;

    add_row(&table, "Machine", member_is_true(result, "nested") ? "virtual" : "bare metal",
            member_text(sources, "nested"));
    if (member_is_true(result, "emulated"))
        add_row(&table, "Emulated", "yes", member_text(sources, "emulated"));
    add_row(&table, "Own encryption", l1, member_text(sources, "l1"));
    add_row(&table, "Stack", member_text(result, "stack"), member_text(sources, "stack"));
    add_amount(&table, "C-bit", json_object_get(result, "cbitpos"), "", member_text(sources, "cbitpos"));
    if (json_is_object(firmware))
        add_row(&table, "SEV firmware", member_text(firmware, "api"), "/dev/sev");
    if (tcb) {
        add_row(&table, "Current TCB", member_text(tcb, "current"), "");
        add_row(&table, "Reported TCB", member_text(tcb, "reported"), "");
    }
    if (libvirt > 0)
        snprintf(version, sizeof(version), "%" PRIu64 ".%" PRIu64 ".%" PRIu64, libvirt / 1000000,
                 libvirt / 1000 % 1000, libvirt % 1000);
    add_row(&table, "libvirt", version, "");
    json_array_foreach (json_object_get(result, "pools"), i, pool)
        add_amount(&table, member_text(pool, "name"), json_object_get(pool, "total"),
                   member_text(pool, "unit"), source_of_pool(sources, member_text(pool, "name")));
    table_print(&table);
}

static void add_offer(Table *table, const char *mechanism, const char *variant, bool offered,
                      const char *why) {
    table_add(table, STYLE_HEADING, "%s%s%s:", mechanism, *variant ? ", " : "", variant);
    table_add(table, offered ? STYLE_GOOD : STYLE_PLAIN, "%s%s%s", offered ? "offered" : "not offered",
              *why ? ": " : "", why);
}

static bool lists_variant(json_t *section, const char *name) {
    json_t *variant;
    size_t i;

    json_array_foreach (json_object_get(section, "variants"), i, variant)
        if (streq_ptr(json_string_value(variant), name))
            return true;
    return false;
}

static void add_cpu_features(Table *table, json_t *result) {
    _cleanup_(error_done) Error ignored = {0};
    CpuFeatures features = {0};

    cpu_features_read(&(JsonFile){.error = &ignored}, json_object_get(result, "cpu_features"), &features);
    for (CpuFeature feature = 0; feature < _CPU_FEATURE_MAX; feature++) {
        FeatureLack lack = cpu_feature_lack(&features, feature);

        add_offer(table, "CPU feature", cpu_feature_names[feature], !*lack.text, lack.text);
    }
}

void print_probe(json_t *result) {
    json_t *virtualization = json_object_get(result, "virtualization");
    json_t *reasons = json_object_get(result, "unavailable");
    _cleanup_table_ Table table = {.alignment = "ll"};

    if (virtualization)
        for (const char *const *name = variant_names + 1; *name; name++)
            add_offer(&table, "virtualization", *name, lists_variant(virtualization, *name),
                      member_text(reasons, *name));
    else
        add_offer(&table, "virtualization", "", false, member_text(reasons, "virtualization"));
    add_offer(&table, "passthrough", "", json_object_get(result, "passthrough") != NULL,
              member_text(reasons, "passthrough"));

    add_offer(&table, "encrypted L1s", "", json_object_get(result, "l0") != NULL, "");
    add_cpu_features(&table, result);

    print_figures(result);
    putchar('\n');
    table_print(&table);
    print_lines(stderr, STYLE_WARNING, "warning: ", json_object_get(result, "warnings"));
}
