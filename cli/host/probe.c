/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/host/probe.h"

#include <sys/stat.h>

#include "cli/common/command.h"
#include "cli/common/table.h"
#include "cli/host/libvirt-query.h"
#include "lib/backend/table.h"
#include "lib/base/input.h"
#include "lib/host/pools.h"

OPTION(sysroot_option, "sysroot", "DIR",
       "Read the host's files from DIR, and query neither the CPU nor libvirt");
static OPTION(cpuid_option, "cpuid", "EAX,EBX,ECX,EDX",
              "Contents of the CPU's SEV leaf, CPUID 0x8000001F, in hexadecimal");
static OPTION(domcaps_option, "domcaps", "FILE",
              "Output of 'virsh domcapabilities', to use instead of querying libvirt");
static OPTION(libvirt_version_option, "libvirt-version", "X.Y.Z", "Version of libvirt to assume");
OPTION_GROUP(probe_options, "To examine a recording of another host:", &sysroot_option, &cpuid_option,
             &domcaps_option, &libvirt_version_option);
static OPTION(host_facts_option, "host-facts", "FILE",
              "Describe the host with these facts, as printed by 'probe --json', instead of probing");

int probe_from_options(const Settings *settings, Probe *ret, Error *libvirt_error, Error *error) {
    const char *version = libvirt_version_option.value, *cpuid = cpuid_option.value;
    ProbeInputs inputs = {.table = backends, .sysroot = sysroot_option.value};
    uint64_t parts[3] = {0}, registers[4] = {0};
    _cleanup_free_ char *domcaps = NULL;
    struct stat status;
    int r = 0;

    if (inputs.sysroot && (stat(inputs.sysroot, &status) < 0 || !S_ISDIR(status.st_mode)))
        r = refuse(error, REFUSAL_INVALID, "--sysroot takes a directory, not \"%.200s\"", inputs.sysroot);
    if (version && !text_to_numbers(version, ".", 10, 999, parts, ELEMENTSOF(parts)))
        r = refuse(error, REFUSAL_INVALID, "--libvirt-version takes a version such as 11.3.0, not \"%.40s\"",
                   version);
    if (cpuid && !text_to_numbers(cpuid, ",", 16, UINT32_MAX, registers, ELEMENTSOF(registers)))
        r = refuse(error, REFUSAL_INVALID,
                   "--cpuid takes four hexadecimal registers, such as 1b,4173,1fd,64, not \"%.80s\"", cpuid);
    if (domcaps_option.value)
        keep_first(&r, input_read(domcaps_option.value, &domcaps, error));
    if (r != 0)
        return r;

    const Backend *stack = host_find_stack(backends, inputs.sysroot, &(const char *){0});
    if (!domcaps && !inputs.sysroot &&
        libvirt_query(stack->hypervisor->driver, &domcaps, &inputs.libvirt_version, libvirt_error) == -ENOMEM)
        return -ENOMEM;
    if (version)
        inputs.libvirt_version = parts[0] * 1000000 + parts[1] * 1000 + parts[2];

    CpuidLeaf leaf = {(uint32_t)registers[0], (uint32_t)registers[1], (uint32_t)registers[2],
                      (uint32_t)registers[3]};
    inputs.cpuid = cpuid ? &leaf : NULL;
    inputs.domcaps = domcaps;
    return host_probe(&inputs, settings, ret, error);
}

static json_t *pools_to_json(const HostFacts *host, const Settings *settings) {
    Amounts totals = host_pool_totals(host, settings);
    json_t *pools = json_array();

    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        if (host_has_pool(host, pool))
            json_build_item(&pools, json_pack("{s:s, s:s, s:o}", "name", pool_names[pool], "unit",
                                              pool_unit(pool), "total", amount_to_json(totals.of[pool])));
    return pools;
}

int command_probe(_unused_ char **operands, json_t **ret, Error *error) {
    bool replay = host_facts_option.value != NULL;
    _cleanup_(error_done) Error libvirt_error = {0};
    _cleanup_(probe_done) Probe probe = {0};
    Settings settings;

    if (replay && options_first_given(probe_options.members))
        return refuse(
            error, REFUSAL_INVALID,
            "--host-facts takes the place of a probe; leave out --sysroot, --cpuid, --domcaps and --libvirt-version");

    int r = settings_load(settings_option.value, &settings, error);
    if (r == 0)
        r = replay ? host_facts_load(backends, host_facts_option.value, &probe.facts, error)
                   : probe_from_options(&settings, &probe, &libvirt_error, error);
    if (r != 0)
        return r;

    string_list_extend(&probe.warnings, &libvirt_error.reasons);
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
    ShortText text =
        short_text("%" JSON_INTEGER_FORMAT "%s%s", json_integer_value(amount), *unit ? " " : "", unit);

    add_row(table, label, json_is_integer(amount) ? text.text : "", source);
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
    json_t *sources = json_object_get(result, "sources"), *tcb = json_object_get(result, "tcb");
    json_t *firmware = json_object_get(json_object_get(result, "readings"), "firmware");
    const char *l1 = member_text(json_object_get(result, "l1"), "variant");
    uint64_t libvirt = member_number(result, "libvirt_version");
    _cleanup_table_ Table table = {.alignment = "lll"};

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
    add_row(&table, "libvirt", libvirt > 0 ? version_format(libvirt).text : "", "");
    FOREACH_ITEM (pool, result, "pools")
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

static void add_cpu_features(Table *table, json_t *result) {
    CpuFeatures features = {0};

    cpu_features_read(&(JsonFile){.error = NO_REASONS}, json_object_get(result, "cpu_features"), &features);
    for (CpuFeature feature = 0; feature < _CPU_FEATURE_MAX; feature++) {
        ShortText lack = cpu_feature_lack(&features, feature);

        add_offer(table, "CPU feature", cpu_feature_names[feature], !*lack.text, lack.text);
    }
}

static void print_probe(json_t *result) {
    json_t *virtualization = json_object_get(result, "virtualization");
    json_t *reasons = json_object_get(result, "unavailable");
    _cleanup_table_ Table table = {.alignment = "ll"};

    if (virtualization)
        for (const char *const *name = variant_names + 1; *name; name++)
            add_offer(&table, "virtualization", *name, member_contains(virtualization, "variants", *name),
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
    print_warnings(result);
}

const Command probe_commands[] = {
    {"probe", NULL, "Show which SEV features this host offers",
     OPTION_LIST(&settings_option, &host_facts_option, &probe_options), command_probe, print_probe},
    {0},
};
