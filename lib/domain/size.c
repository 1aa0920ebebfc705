/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/size.h"

#include "lib/base/units.h"

/* libvirt's VIR_DOMAIN_MEMORY_PARAM_UNLIMITED. */
#define MEMORY_KIB_MAX ((uint64_t)INT64_MAX >> 10)
#define VCPUS_MAX 65535

int xml_read_number(xmlNode *node, const char *attribute, int base, uint64_t max, uint64_t *ret,
                    Error *error) {
    const char *written = attribute ? xml_attribute(node, attribute) : xml_text(node);
    _cleanup_free_ char *text = strdup(written ? written : "");

    if (!text)
        return -ENOMEM;
    if (!text_to_uint64(text_trim(text), base, ret) || *ret > max)
        return xml_complain(node, error,
                            base == 16 ? "<%s> has \"%.40s\"; write a hexadecimal number up to 0x%" PRIx64
                                       : "<%s> has \"%.40s\"; write a whole number up to %" PRIu64
                                         ", in digits alone",
                            xml_name(node), text, max);
    if (attribute && !streq_ptr(text, written))
        xml_set_attribute(node, attribute, text);
    else if (!attribute && !streq_ptr(text, written))
        xml_set_text(node, text);
    return 0;
}

/* Leaves `kib` alone if the element is absent. */
static int read_kib(xmlNode *node, const char *attribute, uint64_t *kib, Error *error) {
    uint64_t value = 0, bytes;

    if (!node || (!attribute && !xml_text(node)))
        return 0;

    const char *unit = xml_attribute(node, "unit");
    if (size_unit_bytes(unit) == 0)
        return xml_complain(node, error,
                            "<%s> has the unknown unit \"%.40s\"; use b, KB, KiB, MB, MiB, GiB or the like",
                            xml_name(node), unit);

    int r = xml_read_number(node, attribute, 10, UINT64_MAX, &value, error);
    if (r != 0)
        return r;
    if (__builtin_mul_overflow(value, size_unit_bytes(unit), &bytes) ||
        DIV_ROUND_UP(bytes, 1024) > MEMORY_KIB_MAX)
        return xml_complain(node, error, "<%s> is 8 EiB or more; check its number and its unit",
                            xml_name(node));
    *kib = DIV_ROUND_UP(bytes, 1024);
    return 0;
}

typedef struct Memory {
    uint64_t kib;
    uint64_t aligned_mib;
} Memory;

static int memory_add(Memory *sum, xmlNode *node, const char *attribute, Error *error) {
    uint64_t kib = 0;

    int r = read_kib(node, attribute, &kib, error);
    if (r != 0)
        return r;
    if (kib > MEMORY_KIB_MAX - sum->kib)
        return xml_complain(node, error, "the guest's memory adds up to 8 EiB or more; check the units");
    sum->kib += kib;
    sum->aligned_mib += DIV_ROUND_UP(kib, 1024);
    return 0;
}

/* libvirt judges these sizes itself. */
static void read_huge_pages(xmlNode *root, DomainSize *size) {
    size->huge_pages = xml_find(root, "memoryBacking/hugepages");
    FOREACH_CHILD (page, size->huge_pages) {
        const char *text = xml_attribute(page, "size");
        uint64_t count, bytes;

        if (text && text_to_uint64(text, 10, &count) &&
            !__builtin_mul_overflow(count, size_unit_bytes(xml_attribute(page, "unit")), &bytes))
            size->page_kib = MAX_OF(size->page_kib, bytes / 1024);
    }
}

static int read_memory(xmlNode *root, DomainSize *size, Error *error) {
    xmlNode *memory = xml_find(root, "memory"), *max_memory = xml_find(root, "maxMemory");
    Memory stated = {0}, boot = {0}, modules = {0}, max = {0};
    int result = memory_add(&stated, memory, NULL, error);

    read_huge_pages(root, size);
    keep_first(&result, memory_add(&max, max_memory, NULL, error));
    keep_first(&result, read_kib(xml_find(root, "memtune/hard_limit"), NULL, &size->hard_limit_kib, error));
    FOREACH_CHILD (cell, xml_find(root, "cpu/numa"))
        if (xml_is(cell, "cell"))
            keep_first(&result, memory_add(&boot, cell, "memory", error));
    FOREACH_DEVICE (device, root)
        if (xml_is(device, "memory")) {
            size->memory_hotplug = size->memory_hotplug ? size->memory_hotplug : device;
            keep_first(&result, memory_add(&modules, xml_find(device, "target/size"), NULL, error));
        }
    if (result != 0)
        return result;

    /* NUMA cells overrule <memory>, which otherwise includes the modules. */
    if (boot.kib == 0 && stated.kib <= modules.kib)
        return xml_complain(memory ? memory : root, error,
                            "the guest has no memory to boot with; give <memory> a size%s",
                            modules.kib > 0 ? " above that of its memory modules" : "");
    if (boot.kib == 0)
        boot = (Memory){stated.kib - modules.kib, DIV_ROUND_UP(stated.kib - modules.kib, 1024)};

    uint64_t total_kib = boot.kib + modules.kib;
    if (max.kib > 0 && max.kib < total_kib)
        return xml_complain(max_memory, error,
                            "<maxMemory> is below the guest's %" PRIu64 " KiB; raise or remove it",
                            total_kib);
    if (max.kib > total_kib)
        size->memory_hotplug = max_memory;
    size->memory_kib = MAX_OF(max.kib, total_kib);
    size->memory_mib = MAX_OF(max.aligned_mib, boot.aligned_mib + modules.aligned_mib);
    if (size->hard_limit_kib == MEMORY_KIB_MAX)
        size->hard_limit_kib = 0;
    return 0;
}

static int read_vcpus(xmlNode *root, DomainSize *size, Error *error) {
    xmlNode *vcpu = xml_find(root, "vcpu");

    size->vcpus = 1;
    if (!vcpu)
        return 0;

    int r = xml_read_number(vcpu, NULL, 10, VCPUS_MAX, &size->vcpus, error);
    uint64_t current = size->vcpus;
    if (r == 0 && xml_attribute(vcpu, "current"))
        r = xml_read_number(vcpu, "current", 10, size->vcpus, &current, error);
    if (r != 0)
        return r;
    if (current == 0)
        return xml_complain(vcpu, error, "<vcpu> is 0; a guest needs at least 1");

    if (current < size->vcpus)
        size->vcpu_hotplug = vcpu;
    FOREACH_CHILD (one, xml_find(root, "vcpus"))
        if (!size->vcpu_hotplug &&
            (xml_attribute_is(one, "enabled", "no") || xml_attribute_is(one, "hotpluggable", "yes")))
            size->vcpu_hotplug = one;
    return 0;
}

int domain_size_read(xmlNode *root, DomainSize *ret, Error *error) {
    *ret = (DomainSize){0};

    int result = read_memory(root, ret, error);
    keep_first(&result, read_vcpus(root, ret, error));
    return result;
}
