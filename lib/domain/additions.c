/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/additions.h"

#include "lib/domain/metadata.h"

/* Removes the element if <nsev:rendered> says that nsev added it. */
static void take_back(Domain *domain, const char *what, xmlNode *node, StringList *changes) {
    if (node && rendered_value(domain->guest_element, what)) {
        string_list_say(changes, "removed the <%s> that nsev had added to <%s>", xml_name(node),
                        xml_name(node->parent));
        xml_remove_and_prune(node);
    }
    rendered_forget(domain->guest_element, what);
}

static void render_acpi(Domain *domain, bool needed, StringList *changes) {
    xmlNode *acpi = xml_find(domain->root, "features/acpi");

    if (!needed) {
        take_back(domain, "acpi", acpi, changes);
    } else if (!acpi) {
        string_list_say(changes, "added <features><acpi/>, as a passthrough guest finds its CPUs through it");
        rendered_note(domain->guest_element, "acpi", "yes", NULL);
        xml_add(xml_ensure(domain->root, "features", WORDS("os")), NULL, "acpi", NULL);
    }
}

static xmlNode *find_rdrand(const Domain *domain) {
    FOREACH_CPU_FEATURE (feature, domain, "rdrand")
        return feature;
    return NULL;
}

static bool is_default_cpu(const xmlNode *cpu) {
    const xmlNode *model = xml_find(cpu, "model");

    return (!xml_attribute(cpu, "mode") || xml_attribute_is(cpu, "mode", "custom")) &&
           (!model || streq_ptr(xml_text(model), DEFAULT_CPU_MODEL));
}

/* libvirt takes a <feature> only with a <model>. The default one keeps the measurement the same. */
static void add_rdrand(Domain *domain, xmlNode *cpu, StringList *changes) {
    string_list_say(changes, "added RDRAND to the default CPU, as Linux needs it under ES and SNP");
    if (!cpu) {
        cpu = xml_ensure(domain->root, "cpu", WORDS("features", "os"));
        xml_set_attribute(cpu, "check", "none");
    }
    if (!xml_find(cpu, "model")) {
        rendered_note(domain->guest_element, "cpu-model", DEFAULT_CPU_MODEL, NULL);
        xml_add(cpu, NULL, "model", DEFAULT_CPU_MODEL);
    }
    rendered_note(domain->guest_element, "rdrand", "require", NULL);

    xmlNode *feature = xml_add(cpu, NULL, "feature", NULL);
    xml_set_attribute(feature, "policy", "require");
    xml_set_attribute(feature, "name", "rdrand");
}

static void render_rdrand(Domain *domain, bool needed, StringList *changes) {
    xmlNode *cpu = xml_find(domain->root, "cpu"), *feature = find_rdrand(domain);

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

/* Adds the flag to <memoryBacking> if there is a `reason`, and otherwise takes back one that nsev added. */
static void render_memory_flag(Domain *domain, const char *name, const char *reason, StringList *changes) {
    xmlNode *flag = xml_find(domain->root, short_text("memoryBacking/%s", name).text);

    if (reason && !flag) {
        string_list_say(changes, "added <memoryBacking><%s/>, as %s", name, reason);
        rendered_note(domain->guest_element, name, "yes", NULL);
        xml_add(xml_ensure(domain->root, "memoryBacking", WORDS("currentMemory", "memory")), NULL, name,
                NULL);
    } else if (!reason && domain_rendered_flag(domain, flag)) {
        string_list_say(changes, "removed the <%s/> that nsev had added", name);
        rendered_forget(domain->guest_element, name);
        xml_remove_and_prune(flag);
    }
}

void guest_needs_render(Domain *domain, GuestNeeds needs, StringList *changes) {
    /* An owner's <hard_limit> sets the limit on locked memory too. */
    if (!needs.why_locked || domain->size.hard_limit_kib == 0)
        render_memory_flag(domain, "locked", needs.why_locked, changes);
    render_acpi(domain, needs.acpi, changes);
    render_rdrand(domain, needs.rdrand, changes);
}

char *l1_command_line(const Domain *domain, const L1Request *request) {
    const char *written = rendered_value(domain->guest_element, "windows");
    const char *line = xml_text(xml_find(domain->root, "os/cmdline"));
    _cleanup_free_ char *words = domain_boots_kernel(domain) ? l1_request_kernel_words(request) : strdup("");

    line = line ? line : "";
    const char *earlier = text_find_word(line, written);
    if (!words)
        return NULL;
    if (earlier ? streq(words, written) : !*words)
        return strdup(line);

    /* They go first, since the kernel leaves whatever follows "--" to init. */
    const char *rest = earlier ? earlier + strlen(written) : line;
    int before = earlier ? (int)(earlier - line) : 0;
    rest += earlier && *rest == ' ';
    return text_format("%s%s%.*s%s", words, *words && (before > 0 || *rest) ? " " : "", before, line, rest);
}

static int render_windows(Domain *domain, const L1Request *request, StringList *changes) {
    xmlNode *os = xml_find(domain->root, "os"), *element = xml_find(os, "cmdline");

    if (request->windows.count == 0 && !rendered_value(domain->guest_element, "windows"))
        return 0;

    _cleanup_free_ char *line = l1_command_line(domain, request), *words = l1_request_kernel_words(request);
    if (!line || !words)
        return -ENOMEM;
    if (streq(line, xml_text(element) ? xml_text(element) : ""))
        return 0;

    if (*words && domain_boots_kernel(domain)) {
        string_list_say(changes, "put %s on the kernel's command line", words);
        rendered_note(domain->guest_element, "windows", words, NULL);
    } else {
        string_list_say(changes, "removed the windows that nsev had put on the kernel's command line");
        rendered_forget(domain->guest_element, "windows");
    }
    if (*line)
        xml_set_text(xml_ensure(os, "cmdline", WORDS("initrd", "kernel")), line);
    else
        xml_remove(element);
    return 0;
}

int l1_render(Domain *domain, const L1Request *request, StringList *changes) {
    render_memory_flag(domain, "hugepages", request->grant.huge_pages ? "the L1 asks for" : NULL, changes);
    return render_windows(domain, request, changes);
}
