/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/metadata.h"

#include <ctype.h>
#include <strings.h>

#include "lib/base/paths.h"
#include "lib/domain/l1-request.h"

/* More than rendering ever writes. It bounds the search of a forged <nsev:rendered>. */
#define RENDERED_ARGUMENTS_SIZE_MAX 8192

static bool is_nsev_element(const xmlNode *node) {
    return strncasecmp(xml_namespace(node), NSEV_NAMESPACE_FAMILY, strlen(NSEV_NAMESPACE_FAMILY)) == 0;
}

static xmlNode *find_own_child(xmlNode *parent, const char *name) {
    FOREACH_CHILD (child, parent)
        if (streq(xml_namespace(child), NSEV_NAMESPACE) && streq(xml_name(child), name))
            return child;
    return NULL;
}

bool metadata_is_managed(xmlNode *root) {
    xmlNode *metadata = xml_find(root, "metadata");

    FOREACH_DESCENDANT (node, metadata)
        if (is_nsev_element(node))
            return true;
    return false;
}

xmlNode *metadata_find_own(xmlNode *root) {
    FOREACH_CHILD (child, xml_find(root, "metadata"))
        if (is_nsev_element(child))
            return child;
    return NULL;
}

void metadata_remove_own(xmlNode *root) {
    FOREACH_CHILD (metadata, root)
        FOREACH_CHILD (child, xml_is(metadata, "metadata") ? metadata : NULL)
            if (is_nsev_element(child))
                xml_remove_and_prune(child);
}

xmlNode *metadata_find_l1(xmlNode *guest) {
    return find_own_child(guest, L1_REQUEST_ELEMENT);
}

xmlNode *metadata_find_xen(xmlNode *guest) {
    return find_own_child(guest, "xen");
}

static bool has_prefix_nsev(const xmlNode *node) {
    return node->ns && node->ns->prefix && strcasecmp((const char *)node->ns->prefix, "nsev") == 0;
}

/* As a word, and not as in "opensev". Only the start is searched, as many elements can share a long URI. */
static bool mentions_nsev(const char *uri) {
    char text[256];

    TEXT_COPY(text, uri);
    for (const char *at = text; (at = strcasestr(at, "nsev")); at++)
        if (at == text || !isalpha((unsigned char)at[-1]))
            return true;
    return false;
}

/* An element that was meant as a request, but that would not make the domain nsev's. */
static bool is_lost_request(const xmlNode *node) {
    bool named_guest = text_edit_distance("guest", xml_name(node)) <= 2;
    bool has_own_words = xml_attribute(node, "l1") || xml_attribute(node, "min-variant");

    if (!xml_is(node->parent, "metadata") && !xml_is(node->parent, "domain"))
        return !node->ns && !node->parent->ns && named_guest && has_own_words;
    if (!node->ns)
        return strcasecmp(xml_name(node), "guest") == 0 || strcasecmp(xml_name(node), "nsev") == 0 ||
               has_own_words;
    if (text_edit_distance(NSEV_NAMESPACE, xml_namespace(node)) <= 2)
        return true;
    if (mentions_nsev(xml_namespace(node)) || has_prefix_nsev(node))
        return named_guest || has_own_words;
    return named_guest && has_own_words;
}

bool metadata_may_be_mentioned(const char *xml) {
    /* A namespace that begins with "http" is no misspelling of ours. */
    for (const char *at = xml; (at = strstr(at, "xmlns")); at++)
        if (!(at = strpbrk(at, "'\"")) || !startswith(at + 1, "http"))
            return true;
    return strcasestr(xml, "nsev") || strcasestr(xml, "<guest") || strstr(xml, "l1") ||
           strstr(xml, "min-variant") || strstr(xml, "&#");
}

static int check_placement(xmlNode *node, const xmlNode *metadata, const xmlNode *first, Error *error) {
    if (!is_nsev_element(node))
        return xml_complain(node, error,
                            "<%s> is not in nsev's namespace, so it would be ignored; write <nsev:guest "
                            "xmlns:nsev=\"" NSEV_NAMESPACE "\" .../>",
                            xml_name(node));
    if (!streq(xml_namespace(node), NSEV_NAMESPACE))
        return xml_complain(node, error,
                            "namespace \"%.80s\" is unknown to this release; use \"" NSEV_NAMESPACE "\"",
                            xml_namespace(node));
    if (streq(xml_name(node), L1_REQUEST_ELEMENT))
        return xml_complain(node, error, "<nsev:nested> would be ignored here; put it inside <nsev:guest>");
    if (!streq(xml_name(node), "guest"))
        return xml_complain(node, error, "unknown element <nsev:%.80s>; did you mean <nsev:guest>?",
                            xml_name(node));
    if (node->parent != metadata)
        return xml_complain(
            node, error,
            "<nsev:guest> would be ignored here; put it directly in the domain's one <metadata>");
    if (first)
        return xml_complain(node, error,
                            "libvirt would silently drop this second <nsev:guest>; merge it into the first");
    return 0;
}

static int find_request_element(xmlNode *root, xmlNode **ret, Error *error) {
    xmlNode *metadata = xml_find(root, "metadata"), *first = NULL;
    int result = 0;

    FOREACH_DESCENDANT (node, root) {
        if (is_nsev_element(node->parent) || !(is_nsev_element(node) || is_lost_request(node)))
            continue;

        int r = check_placement(node, metadata, first, error);
        if (r == 0)
            first = node;
        keep_first(&result, r);
    }
    *ret = first;
    return result;
}

static int read_attribute(xmlNode *element, const xmlAttr *attribute, Request *request, Error *error) {
    const char *name = (const char *)attribute->name;
    int field = word_lookup(request_field_names, name);

    if (field < 0 || !streq(name, request_field_names[field]))
        return xml_complain(element, error, "unknown attribute \"%.80s\" on <nsev:guest>; %s", name,
                            word_hint(request_field_names, name).text);
    if (attribute->ns)
        return xml_complain(element, error,
                            "the attributes of <nsev:guest> take no prefix; did you mean \"%s\"?", name);

    _cleanup_free_ char *location = xml_location(element);
    return location ? request_set(request, (RequestField)field, xml_attribute(element, name), location, error)
                    : -ENOMEM;
}

static int read_element(xmlNode *element, Request *request, Error *error) {
    const xmlNode *rendered = rendered_find(element), *set_aside = rendered_set_aside(element),
                  *l1 = metadata_find_l1(element), *xen = metadata_find_xen(element);
    const char *text = xml_text(element);
    int result = 0;

    for (const xmlAttr *attribute = element->properties; attribute; attribute = attribute->next)
        keep_first(&result, read_attribute(element, attribute, request, error));
    FOREACH_CHILD (child, element)
        if (child != rendered && child != l1 && child != xen)
            keep_first(&result,
                       xml_complain(child, error,
                                    "<%.80s> does not belong in <nsev:guest>; make the request with "
                                    "attributes, such as l1=\"trusted\", and for an L1 one <nsev:nested>",
                                    xml_name(child)));
    /* Rendering removes the first copy, and an unchecked second one would then take its place. */
    FOREACH_CHILD (entry, rendered_find(element))
        if (streq(xml_name(entry), RENDERED_SET_ASIDE) && entry != set_aside)
            keep_first(&result, xml_complain(entry, error,
                                             "nsev did not write this <" RENDERED_SET_ASIDE ">; remove it"));
    if (text && text[strspn(text, WHITESPACE)])
        keep_first(&result,
                   xml_complain(element, error,
                                "<nsev:guest> holds no text; make the request with attributes, such as "
                                "l1=\"trusted\""));
    return result;
}

int metadata_check_request(xmlNode *root, Error *error) {
    Request request = default_request;
    xmlNode *element = NULL;

    int result = find_request_element(root, &element, error);
    if (element)
        keep_first(&result, read_element(element, &request, error));
    return result;
}

int metadata_read_request(xmlNode *root, const RequestOptions *options, xmlNode **ret_element,
                          Request *ret_request, Error *error) {
    Request request = default_request;
    xmlNode *element = NULL;

    int result = find_request_element(root, &element, error);
    if (!element)
        element = xml_add_foreign(xml_ensure(root, "metadata", WORDS("description", "title", "uuid", "name")),
                                  NSEV_NAMESPACE, "nsev", "guest");
    if (!element)
        return -ENOMEM;
    keep_first(&result, read_element(element, &request, error));

    for (RequestField field = 0; options && field < _REQUEST_FIELD_MAX; field++) {
        if (!options->values[field])
            continue;
        keep_first(&result, request_set(&request, field, options->values[field], "option", error));
        xml_set_attribute(element, request_field_names[field], request_get(&request, field));
    }
    *ret_element = element;
    *ret_request = request;
    return result;
}

xmlNode *rendered_find(xmlNode *guest) {
    return find_own_child(guest, "rendered");
}

xmlNode *rendered_ensure(xmlNode *guest) {
    xmlNode *rendered = rendered_find(guest);

    return rendered ? rendered : xml_add(guest, guest->ns, "rendered", NULL);
}

static bool is_change(const xmlNode *entry, const char *what) {
    return streq(xml_name(entry), "change") && xml_attribute_is(entry, "what", what);
}

static xmlNode *find_change(xmlNode *guest, const char *what) {
    FOREACH_CHILD (entry, rendered_find(guest))
        if (is_change(entry, what))
            return entry;
    return NULL;
}

const char *rendered_value(xmlNode *guest, const char *what) {
    return xml_attribute(find_change(guest, what), "value");
}

const char *rendered_original(xmlNode *guest, const char *what) {
    return xml_attribute(find_change(guest, what), "was");
}

const char *rendered_arguments(xmlNode *guest) {
    const char *written = rendered_value(guest, "qemu-arguments");

    return written && strnlen(written, RENDERED_ARGUMENTS_SIZE_MAX) < RENDERED_ARGUMENTS_SIZE_MAX ? written
                                                                                                  : NULL;
}

void rendered_note(xmlNode *guest, const char *what, const char *value, const char *was) {
    xmlNode *entry = find_change(guest, what);
    bool first = !entry;

    if (first)
        entry = xml_add(rendered_ensure(guest), guest->ns, "change", NULL);
    xml_set_attribute(entry, "what", what);
    xml_set_attribute(entry, "value", value);
    if (first && was)
        xml_set_attribute(entry, "was", was);
}

void rendered_forget(xmlNode *guest, const char *what) {
    FOREACH_CHILD (entry, rendered_find(guest))
        if (is_change(entry, what))
            xml_remove(entry);
}

xmlNode *rendered_set_aside(xmlNode *guest) {
    return find_own_child(rendered_find(guest), RENDERED_SET_ASIDE);
}
