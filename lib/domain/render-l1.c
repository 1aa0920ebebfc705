/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/render-l1.h"

#include "lib/base/text.h"
#include "lib/domain/metadata.h"

char *l1_command_line(const Domain *domain, const L1Request *request) {
    const char *recorded = record_value(domain->guest_element, "windows");
    const char *line = xml_text(xml_find(domain->root, "os/cmdline"));
    _cleanup_free_ char *words = domain_boots_kernel(domain) ? l1_request_kernel_words(request) : strdup("");

    line = line ? line : "";
    const char *earlier = text_find_word(line, recorded);
    if (!words)
        return NULL;
    if (earlier ? streq(words, recorded) : !*words)
        return strdup(line);

    /* They go first, since the kernel leaves whatever follows "--" to init. */
    const char *rest = earlier ? earlier + strlen(recorded) : line;
    int before = earlier ? (int)(earlier - line) : 0;
    rest += earlier && *rest == ' ';
    return text_format("%s%s%.*s%s", words, *words && (before > 0 || *rest) ? " " : "", before, line, rest);
}

static int render_windows(Domain *domain, const L1Request *request, StringList *changes) {
    static const char *const neighbours[] = {"initrd", "kernel", NULL};
    xmlNode *os = xml_find(domain->root, "os"), *element = xml_find(os, "cmdline");

    if (request->windows.count == 0 && !record_value(domain->guest_element, "windows"))
        return 0;

    _cleanup_free_ char *line = l1_command_line(domain, request), *words = l1_request_kernel_words(request);
    if (!line || !words)
        return -ENOMEM;
    if (streq(line, xml_text(element) ? xml_text(element) : ""))
        return 0;

    if (*words && domain_boots_kernel(domain)) {
        string_list_say(changes, "put %s on the kernel's command line", words);
        record_change(domain->guest_element, "windows", words, NULL);
    } else {
        string_list_say(changes, "removed the windows that nsev had put on the kernel's command line");
        record_forget(domain->guest_element, "windows");
    }
    if (*line)
        xml_set_text(xml_ensure(os, "cmdline", neighbours), line);
    else
        xml_remove(element);
    return 0;
}

bool l1_huge_pages_are_rendered(const Domain *domain) {
    xmlNode *element = xml_find(domain->root, "memoryBacking/hugepages");

    return element && !xmlFirstElementChild(element) && record_value(domain->guest_element, "hugepages");
}

static void render_huge_pages(Domain *domain, bool wanted, StringList *changes) {
    static const char *const neighbours[] = {"currentMemory", "memory", NULL};
    xmlNode *element = xml_find(domain->root, "memoryBacking/hugepages");

    if (wanted && !element) {
        string_list_say(changes, "added <memoryBacking><hugepages/>, as the L1 asks for");
        record_change(domain->guest_element, "hugepages", "yes", NULL);
        xml_add(xml_ensure(domain->root, "memoryBacking", neighbours), NULL, "hugepages", NULL);
    } else if (!wanted && l1_huge_pages_are_rendered(domain)) {
        string_list_say(changes, "removed the <hugepages/> that nsev had added");
        record_forget(domain->guest_element, "hugepages");
        xml_remove_and_prune(element);
    }
}

int l1_render(Domain *domain, const L1Request *request, StringList *changes) {
    render_huge_pages(domain, request->grant.huge_pages, changes);
    return render_windows(domain, request, changes);
}
