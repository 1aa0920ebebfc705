/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/nested-needs.h"

#include "lib/domain/metadata.h"

/* Forgets the record's entry, and removes the element if the entry was there. */
static void take_back(Domain *domain, const char *what, xmlNode *node, StringList *changes) {
    if (node && record_value(domain->guest_element, what)) {
        string_list_say(changes, "removed the <%s> that nsev had added to <%s>", xml_name(node),
                        xml_name(node->parent));
        xml_remove_and_prune(node);
    }
    record_forget(domain->guest_element, what);
}

static void render_acpi(Domain *domain, bool needed, StringList *changes) {
    static const char *const neighbours[] = {"os", NULL};
    xmlNode *acpi = xml_find(domain->root, "features/acpi");

    if (!needed) {
        take_back(domain, "acpi", acpi, changes);
    } else if (!acpi) {
        string_list_say(changes, "added <features><acpi/>, as a passthrough guest finds its CPUs through it");
        record_change(domain->guest_element, "acpi", "yes", NULL);
        xml_add(xml_ensure(domain->root, "features", neighbours), NULL, "acpi", NULL);
    }
}

static xmlNode *find_rdrand(xmlNode *cpu) {
    FOREACH_CHILD (feature, cpu)
        if (xml_is(feature, "feature") && xml_attribute_is(feature, "name", "rdrand"))
            return feature;
    return NULL;
}

static bool is_default_cpu(const xmlNode *cpu) {
    const xmlNode *model = xml_find(cpu, "model");

    return (!xml_attribute(cpu, "mode") || xml_attribute_is(cpu, "mode", "custom")) &&
           (!model || streq_ptr(xml_text(model), DEFAULT_CPU_MODEL));
}

/* The model stays the default one, so the launch measurement does too. libvirt takes no feature without it.
 */
static void add_rdrand(Domain *domain, xmlNode *cpu, StringList *changes) {
    static const char *const neighbours[] = {"features", "os", NULL};

    string_list_say(changes, "added RDRAND to the default CPU, as Linux needs it under ES and SNP");
    if (!cpu) {
        cpu = xml_ensure(domain->root, "cpu", neighbours);
        xml_set_attribute(cpu, "check", "none");
    }
    if (!xml_find(cpu, "model")) {
        record_change(domain->guest_element, "cpu-model", DEFAULT_CPU_MODEL, NULL);
        xml_add(cpu, NULL, "model", DEFAULT_CPU_MODEL);
    }
    record_change(domain->guest_element, "rdrand", "require", NULL);

    xmlNode *feature = xml_add(cpu, NULL, "feature", NULL);
    xml_set_attribute(feature, "policy", "require");
    xml_set_attribute(feature, "name", "rdrand");
}

static void render_rdrand(Domain *domain, bool needed, StringList *changes) {
    xmlNode *cpu = xml_find(domain->root, "cpu"), *feature = find_rdrand(cpu);

    if (needed) {
        if (!feature && is_default_cpu(cpu))
            add_rdrand(domain, cpu, changes);
        return;
    }
    take_back(domain, "rdrand", xml_attribute_is(feature, "policy", "require") ? feature : NULL, changes);

    cpu = xml_find(domain->root, "cpu");
    take_back(domain, "cpu-model",
              is_default_cpu(cpu) && !xml_find(cpu, "feature") ? xml_find(cpu, "model") : NULL, changes);
}

void nested_needs_render(Domain *domain, NestedNeeds needs, StringList *changes) {
    render_acpi(domain, needs.acpi, changes);
    render_rdrand(domain, needs.rdrand, changes);
}
