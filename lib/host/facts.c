/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/facts.h"

#include "lib/base/input.h"

static uint64_t read_amount(JsonFile *file, json_t *object, const char *key) {
    uint64_t amount = AMOUNT_UNKNOWN;

    json_file_get_number(file, object, key, 0, AMOUNT_MAX, &amount);
    return amount;
}

static void read_virtualization(JsonFile *file, json_t *section, HostFacts *host) {
    json_t *variants = json_file_get_array(file, section, "variants", JSON_STRING);

    json_file_check_keys(
        file, section,
        WORDS("variants", "asid_max", "asid_min_sev", "ciphertext_hiding_asids", "memory_mib"));
    json_file_require(file, section, "variants");
    FOREACH_ELEMENT (item, variants)
        host->virtualization.variants[json_file_item_word(file, item, "variants", variant_names + 1) + 1] =
            true;
    host->virtualization.present = true;
    host->virtualization.asid_max = read_amount(file, section, "asid_max");
    host->virtualization.asid_min_sev = read_amount(file, section, "asid_min_sev");
    host->virtualization.memory_mib = read_amount(file, section, "memory_mib");
    json_file_get_number(file, section, "ciphertext_hiding_asids", 0, UINT32_MAX,
                         &host->virtualization.ciphertext_hiding_asids);
}

static void read_window(JsonFile *file, json_t *item, uint64_t granule_mib, RangeSet *windows) {
    const char *base_text = json_file_get_string(file, item, "base");
    Range window = {0};
    uint64_t base;

    json_file_check_keys(file, item, WORDS("base", "size_mib"));
    json_file_require(file, item, "base");
    json_file_require(file, item, "size_mib");
    json_file_get_number(file, item, "size_mib", 1, AMOUNT_MAX, &window.size_mib);
    if (!base_text || window.size_mib == 0)
        return;

    if (strncasecmp(base_text, "0x", 2) != 0 || !text_to_uint64(base_text, 16, &base)) {
        json_file_complain(file, item, "base",
                           "\"base\" must be a hexadecimal address such as \"0x100000000\"");
        return;
    }
    window.base_mib = base / MIB;
    if (window.base_mib < LOW_MEMORY_MIB || range_end(window) > AMOUNT_MAX)
        json_file_complain(file, item, "base", "a window must lie between 4 GiB and 4 PiB");
    if (base % (granule_mib * MIB) != 0 || window.size_mib % granule_mib != 0)
        json_file_complain(file, item, NULL,
                           "a window's base and size must be multiples of the granule, %" PRIu64 " MiB",
                           granule_mib);
    if (range_set_overlaps(windows, window))
        json_file_complain(file, item, NULL, "this window overlaps an earlier one; move or shrink it");

    if (windows->count == RANGES_MAX)
        json_file_complain(file, item, NULL, "a host may have %d windows at most", RANGES_MAX);
    else
        windows->items[windows->count++] = window;
}

static void read_passthrough(JsonFile *file, json_t *section, HostFacts *host) {
    json_t *windows = json_file_get_array(file, section, "gpa_windows", JSON_OBJECT);

    json_file_check_keys(file, section,
                         host->backend->paravirtual
                             ? WORDS("memory_mib", "xpti")
                             : WORDS("memory_mib", "vmsa_pool", "gpa_windows", "gpa_granule_mib"));
    if (file->result == 0 && (!host->backend->passthrough || host->l1_variant == VARIANT_NONE))
        json_file_complain(file, section, NULL,
                           "passthrough needs \"stack\": \"nsev\" or \"xen\", and an encrypted \"l1\"; "
                           "correct those, or remove \"passthrough\"");

    host->passthrough.present = true;
    host->passthrough.memory_mib = read_amount(file, section, "memory_mib");
    host->passthrough.vmsa_pool = read_amount(file, section, "vmsa_pool");
    json_file_get_bool(file, section, "xpti", &host->passthrough.xpti);
    host->passthrough.granule_mib = GRANULE_DEFAULT_MIB;
    json_file_get_number(file, section, "gpa_granule_mib", GRANULE_MIN_MIB, AMOUNT_MAX,
                         &host->passthrough.granule_mib);
    FOREACH_ELEMENT (item, windows)
        read_window(file, item, host->passthrough.granule_mib, &host->passthrough.windows);
    range_set_sort(&host->passthrough.windows);
}

static void read_l0(JsonFile *file, json_t *section, HostFacts *host) {
    json_file_check_keys(file, section, WORDS("huge_pages_mib", "qemu"));
    /* After an earlier mistake, "stack" or "l1" may have been misread. */
    if (file->result == 0 && (!host->backend->can_be_l0 || host->l1_variant != VARIANT_NONE))
        json_file_complain(
            file, section, NULL,
            "an L0 has \"stack\": \"upstream\" and is not encrypted itself; correct that, or remove \"l0\"");
    host->l0.present = true;
    host->l0.huge_pages_mib = read_amount(file, section, "huge_pages_mib");
    qemu_facts_read(file, json_file_get_object(file, section, "qemu"), &host->l0.qemu);
}

static void read_reasons(JsonFile *file, json_t *section, HostFacts *host) {
    json_file_check_keys(file, section, WORDS("virtualization", "passthrough", "sev", "sev-es", "sev-snp"));
    for (Mechanism mechanism = MECHANISM_VIRTUALIZATION; mechanism < _MECHANISM_MAX; mechanism++)
        json_file_get_text(file, section, mechanism_names[mechanism], host->why_no_mechanism[mechanism],
                           FACTS_REASON_SIZE);
    for (Variant variant = VARIANT_SEV; variant < _VARIANT_MAX; variant++)
        json_file_get_text(file, section, variant_names[variant], host->why_no_variant[variant],
                           FACTS_REASON_SIZE);
}

static void read_levels(JsonFile *file, json_t *section, const char *key, Tcb *ret) {
    const char *text = json_file_get_string(file, section, key);

    json_file_require(file, section, key);
    if (text && tcb_parse(key, text, ret, NO_REASONS) != 0)
        json_file_complain(file, section, key, "\"%s\" must be like \"bl=3,tee=0,snp=8,ucode=115\"", key);
}

static void read_tcb(JsonFile *file, json_t *section, HostTcb *tcb) {
    json_file_check_keys(file, section, WORDS("current", "reported"));
    read_levels(file, section, "current", &tcb->current);
    read_levels(file, section, "reported", &tcb->reported);
    tcb->known = true;
}

static const Backend *read_stack(JsonFile *file, const Backend *const *table) {
    const char *names[BACKENDS_MAX + 1] = {0};

    for (size_t i = 0; i < BACKENDS_MAX && table[i]; i++)
        names[i] = table[i]->name;
    json_file_require(file, file->root, "stack");
    return table[json_file_get_word(file, file->root, "stack", names, 0)];
}

int host_facts_parse(const Backend *const *table, const char *source, const char *text, HostFacts *ret,
                     Error *error) {
    static const char *const keys[] = {"format", "description", "stack", "nested", "emulated", "l1",
                                       "cbitpos", "virtualization", "passthrough", "rmp_mib",
                                       "libvirt_version", "unavailable", "tcb", "cpu_features", "l0", "qemu",
                                       "kernel",
                                       /* A probe prints these beside the facts. */
                                       "pools", "sources", "readings", "warnings", NULL};
    _cleanup_(json_file_done) JsonFile file = {0};
    HostFacts host = {.cbitpos = AMOUNT_UNKNOWN};

    int r = json_file_parse(&file, source, text, error);
    if (r != 0)
        return r;

    json_file_check_keys(&file, file.root, keys);
    host.backend = read_stack(&file, table);
    json_file_get_bool(&file, file.root, "nested", &host.nested);
    json_file_get_bool(&file, file.root, "emulated", &host.emulated);
    json_file_get_number(&file, file.root, "cbitpos", 1, 63, &host.cbitpos);
    host.rmp_mib = read_amount(&file, file.root, "rmp_mib");
    json_file_get_number(&file, file.root, "libvirt_version", 0, UINT32_MAX, &host.libvirt_version);

    json_t *section = json_file_get_object(&file, file.root, "l1");
    json_file_check_keys(&file, section, WORDS("variant", "debug", "vcpus"));
    host.l1_variant = (Variant)json_file_get_word(&file, section, "variant", variant_names, VARIANT_NONE);
    host.l1_debug = support_read(&file, section, "debug");

    if ((section = json_file_get_object(&file, file.root, "virtualization")))
        read_virtualization(&file, section, &host);
    if ((section = json_file_get_object(&file, file.root, "passthrough")))
        read_passthrough(&file, section, &host);
    if ((section = json_file_get_object(&file, file.root, "l0")))
        read_l0(&file, section, &host);
    if ((section = json_file_get_object(&file, file.root, "tcb")))
        read_tcb(&file, section, &host.tcb);
    cpu_features_read(&file, json_file_get_object(&file, file.root, "cpu_features"), &host.cpu_features);
    qemu_facts_read(&file, json_file_get_object(&file, file.root, "qemu"), &host.qemu);
    kernel_facts_read(&file, json_file_get_object(&file, file.root, "kernel"), &host.kernel);
    read_reasons(&file, json_file_get_object(&file, file.root, "unavailable"), &host);

    if (file.result == 0)
        *ret = host;
    return file.result;
}

int host_facts_load(const Backend *const *table, const char *path, HostFacts *ret, Error *error) {
    _cleanup_free_ char *text = NULL;

    int r = input_read(path, &text, error);
    return r != 0 ? r : host_facts_parse(table, input_name(path), text, ret, error);
}

json_t *variants_to_json(const bool variants[_VARIANT_MAX]) {
    json_t *list = json_array();

    for (Variant variant = VARIANT_SEV; variant < _VARIANT_MAX; variant++)
        if (variants[variant])
            json_build_item(&list, json_string(variant_names[variant]));
    return list;
}

static json_t *reasons_to_json(const HostFacts *host) {
    json_t *reasons = json_object();

    for (Mechanism mechanism = MECHANISM_VIRTUALIZATION; mechanism < _MECHANISM_MAX; mechanism++)
        if (*host->why_no_mechanism[mechanism])
            json_build_member(&reasons, mechanism_names[mechanism],
                              json_string(host->why_no_mechanism[mechanism]));
    for (Variant variant = VARIANT_SEV; variant < _VARIANT_MAX; variant++)
        if (*host->why_no_variant[variant])
            json_build_member(&reasons, variant_names[variant], json_string(host->why_no_variant[variant]));
    return reasons;
}

/* clang-format off */
static json_t *virtualization_to_json(const HostFacts *host) {
    return json_pack("{s:o, s:o, s:o, s:o, s:o}",
                     "variants", variants_to_json(host->virtualization.variants),
                     "asid_max", amount_to_json(host->virtualization.asid_max),
                     "asid_min_sev", amount_to_json(host->virtualization.asid_min_sev),
                     "ciphertext_hiding_asids", amount_to_json(host->virtualization.ciphertext_hiding_asids),
                     "memory_mib", amount_to_json(host->virtualization.memory_mib));
}

static json_t *passthrough_to_json(const HostFacts *host) {
    if (host->backend->paravirtual)
        return json_pack("{s:o, s:b}",
                         "memory_mib", amount_to_json(host->passthrough.memory_mib),
                         "xpti", host->passthrough.xpti);
    return json_pack("{s:o, s:o, s:o, s:o}",
                     "memory_mib", amount_to_json(host->passthrough.memory_mib),
                     "vmsa_pool", amount_to_json(host->passthrough.vmsa_pool),
                     "gpa_windows", range_set_to_json(&host->passthrough.windows),
                     "gpa_granule_mib", amount_to_json(host->passthrough.granule_mib));
}

static json_t *machine_to_json(const HostFacts *host) {
    return json_pack("{s:i, s:s, s:b, s:b, s:{s:s, s:o*}, s:o, s:o, s:o, s:o, s:o, s:o, s:o}",
                     "format", 1,
                     "stack", host->backend->name,
                     "nested", host->nested,
                     "emulated", host->emulated,
                     "l1", "variant", variant_names[host->l1_variant],
                           "debug", host->l1_debug == SUPPORT_UNKNOWN ? NULL : json_boolean(host->l1_debug == SUPPORT_YES),
                     "cbitpos", amount_to_json(host->cbitpos),
                     "rmp_mib", amount_to_json(host->rmp_mib),
                     "libvirt_version", host->libvirt_version ? amount_to_json(host->libvirt_version) : json_null(),
                     "cpu_features", cpu_features_to_json(&host->cpu_features),
                     "qemu", qemu_facts_to_json(&host->qemu),
                     "kernel", kernel_facts_to_json(&host->kernel),
                     "unavailable", reasons_to_json(host));
}
/* clang-format on */

json_t *host_facts_to_json(const HostFacts *host) {
    json_t *object = machine_to_json(host);

    if (host->virtualization.present)
        json_build_member(&object, "virtualization", virtualization_to_json(host));
    if (host->passthrough.present)
        json_build_member(&object, "passthrough", passthrough_to_json(host));
    if (host->l0.present)
        json_build_member(&object, "l0",
                          json_pack("{s:o, s:o}", "huge_pages_mib", amount_to_json(host->l0.huge_pages_mib),
                                    "qemu", qemu_facts_to_json(&host->l0.qemu)));
    if (host->tcb.known)
        json_build_member(&object, "tcb",
                          json_pack("{s:s, s:s}", "current", tcb_format(&host->tcb.current).text, "reported",
                                    tcb_format(&host->tcb.reported).text));
    return object;
}

bool host_offers(const HostFacts *host, Choice choice) {
    if (choice.mechanism == MECHANISM_PASSTHROUGH)
        return host->passthrough.present && choice.variant == host->l1_variant;
    return choice.mechanism == MECHANISM_VIRTUALIZATION && host->virtualization.variants[choice.variant];
}

Variant host_strongest_variant(const HostFacts *host, Mechanism mechanism) {
    FOREACH_CHOICE (choice)
        if (choice->mechanism == mechanism && host_offers(host, *choice))
            return choice->variant;
    return VARIANT_NONE;
}
