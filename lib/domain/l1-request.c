/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/l1-request.h"

static int check_form(xmlNode *node, const char *const *known, Error *error) {
    const char *text = xml_text(node);
    int result = 0;

    for (const xmlAttr *attribute = node->properties; attribute; attribute = attribute->next) {
        const char *name = (const char *)attribute->name;

        if (!words_contain(known, name) || attribute->ns)
            result = xml_complain(node, error, "unknown attribute \"%.80s\" on <nsev:%s>; %s", name,
                                  xml_name(node), word_hint(known, name).text);
    }
    if (text && text[strspn(text, WHITESPACE)])
        result = xml_complain(node, error, "<nsev:%s> holds no text; use its attributes", xml_name(node));
    return result;
}

/* These two leave `value` alone if the attribute is absent. */
static int read_number(xmlNode *node, const char *name, int base, uint64_t min, uint64_t max, uint64_t *value,
                       Error *error) {
    const char *text = xml_attribute(node, name);

    if (!text || (text_trimmed_to_uint64(text, base, value) && *value >= min && *value <= max &&
                  (base == 10 || strcasestr(text, "0x"))))
        return 0;
    return xml_complain(node, error,
                        base == 16 ? "%s=\"%.40s\" must be an address from 0x%" PRIx64 " to 0x%" PRIx64
                                   : "%s=\"%.40s\" must be a whole number from %" PRIu64 " to %" PRIu64,
                        name, text, min, max);
}

static int read_flag(xmlNode *node, const char *name, bool *value, Error *error) {
    static const char *const words[] = {"no", "yes", NULL};
    const char *text = xml_attribute(node, name);
    int index = text ? word_lookup(words, text) : *value;

    if (index < 0)
        return xml_complain(node, error, "unknown value \"%.40s\" for %s; %s", text, name,
                            word_hint(words, text).text);
    *value = index;
    return 0;
}

/* One with no base follows the one before it. */
static int read_window(xmlNode *node, RangeSet *windows, Error *error) {
    uint64_t base =
        (windows->count > 0 ? range_end(windows->items[windows->count - 1]) : LOW_MEMORY_MIB) * MIB;
    Range window = {0};

    int r = check_form(node, WORDS("base", "size-mib"), error);
    keep_first(&r, read_number(node, "base", 16, LOW_MEMORY_MIB * MIB, AMOUNT_MAX * MIB, &base, error));
    keep_first(&r, read_number(node, "size-mib", 10, GRANULE_MIN_MIB, AMOUNT_MAX, &window.size_mib, error));
    if (r != 0)
        return r;

    window.base_mib = base / MIB;
    if (window.size_mib == 0 || xmlFirstElementChild(node))
        return xml_complain(node, error,
                            "<nsev:window> takes size-mib, and base if you choose it, and nothing else");
    if (base % (GRANULE_MIN_MIB * MIB) != 0 || window.size_mib % GRANULE_MIN_MIB != 0)
        return xml_complain(node, error, "a window's base and size must be multiples of %d MiB",
                            GRANULE_MIN_MIB);
    if (range_set_overlaps(windows, window))
        return xml_complain(node, error, "this window overlaps an earlier one; move or shrink it");
    if (windows->count == RANGES_MAX)
        return xml_complain(node, error, "an L1 may have %d windows at most; join some", RANGES_MAX);
    windows->items[windows->count++] = window;
    return 0;
}

int l1_request_read(xmlNode *node, L1Request *ret, Error *error) {
    *ret = (L1Request){.node = node, .grant.present = node != NULL, .passthrough = node != NULL};
    if (!node)
        return 0;

    int r = check_form(node, WORDS("asids", "passthrough", "vmsas", "huge-pages"), error);
    keep_first(&r, read_number(node, "asids", 10, 0, L1_ASIDS_MAX, &ret->grant.asids, error));
    keep_first(&r, read_number(node, "vmsas", 10, 1, L1_VMSAS_MAX, &ret->vmsas, error));
    keep_first(&r, read_flag(node, "passthrough", &ret->passthrough, error));
    keep_first(&r, read_flag(node, "huge-pages", &ret->grant.huge_pages, error));
    FOREACH_CHILD (child, node)
        keep_first(&r, streq(xml_name(child), "window") && streq(xml_namespace(child), xml_namespace(node))
                           ? read_window(child, &ret->windows, error)
                           : xml_complain(child, error,
                                          "<%.80s> does not belong here; did you mean <nsev:window>?",
                                          xml_name(child)));
    if (r == 0 && !ret->passthrough && (ret->vmsas > 0 || ret->windows.count > 0))
        return xml_complain(node, error,
                            "vmsas and windows are for passthrough; remove them, or passthrough=\"no\"");
    if (r == 0 && !ret->passthrough && ret->grant.asids == 0)
        return xml_complain(node, error, "this L1 could run no guest; give it asids, or passthrough");
    return r;
}

uint64_t l1_request_vmsa_pool(const L1Request *request, Variant variant, uint64_t vcpus) {
    if (variant != VARIANT_ES || !request->passthrough)
        return 0;
    return request->vmsas > 0 ? request->vmsas : MIN_OF(vcpus, L1_VMSAS_MAX);
}

char *l1_request_kernel_words(const L1Request *request) {
    _cleanup_(string_list_done) StringList words = {0};

    for (const Range *window = request->windows.items;
         window < request->windows.items + request->windows.count; window++)
        string_list_addf(&words, L1_WINDOW_PARAMETER "=%" PRIu64 "M@0x%" PRIx64, window->size_mib,
                         window->base_mib * MIB);
    return words.failed ? NULL : string_list_join(&words, " ");
}
