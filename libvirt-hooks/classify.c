/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "libvirt-hooks/classify.h"

#include <stdio.h>
#include <strings.h>

#include "lib/base/paths.h"
#include "lib/base/xml-scan.h"

/* libvirt's parser accepts nothing this deep. */
#define DEPTH_MAX 300

/* Finds what the tag binds the element's prefix to, if anything. */
static bool find_binding(const XmlTag *tag, Span prefix, Span *ret_uri) {
    Span attributes = tag->attributes, name;

    while (xml_scan_attribute(&attributes, &name, ret_uri)) {
        const char *rest = startswith(name.start, "xmlns");

        if (rest && prefix.length == 0 && name.length == 5)
            return true;
        if (rest && *rest == ':' && name.length == 6 + prefix.length &&
            memcmp(rest + 1, prefix.start, prefix.length) == 0)
            return true;
    }
    return false;
}

/* `path` holds the open elements, from <domain> down to the one in question. */
static bool in_nsev_namespace(const XmlTag *path, size_t depth) {
    const char *colon = memchr(path[depth].name.start, ':', path[depth].name.length);
    Span prefix = {path[depth].name.start, colon ? (size_t)(colon - path[depth].name.start) : 0}, uri;

    for (size_t i = depth + 1; i-- > 0;)
        if (find_binding(&path[i], prefix, &uri))
            return strncasecmp(uri.start, NSEV_NAMESPACE_FAMILY, strlen(NSEV_NAMESPACE_FAMILY)) == 0;
    return false;
}

static bool mentions(const XmlTag *tag, const char *word) {
    return memmem(tag->attributes.start, tag->attributes.length, word, strlen(word)) != NULL;
}

static void read_uuid(const char *text, Uuid *uuid) {
    char copy[UUID_LENGTH + 1];

    snprintf(copy, sizeof(copy), "%.*s", (int)strcspn(text, "<"), text);
    uuid_parse(copy, uuid);
}

DomainClass classify_domain(const char *xml) {
    XmlTag path[DEPTH_MAX + 1];
    DomainClass class = {0};
    size_t depth = 0;

    while (depth < DEPTH_MAX && xml_scan_tag(&xml, &path[depth])) {
        const XmlTag *tag = &path[depth];

        if (tag->kind == XML_TAG_CLOSE) {
            depth -= depth > 0;
            continue;
        }
        /* A guest of Xen's has Xen's key, if there is one, whatever its XML says. */
        if (depth == 0 && mentions(tag, "type='xen'"))
            class.xen = class.encrypted = true;
        if (depth == 1 && span_is(tag->name, "uuid"))
            read_uuid(xml, &class.uuid);
        if (depth == 1 && span_is(tag->name, "launchSecurity"))
            class.encrypted |= mentions(tag, "sev");
        if (depth == 2 && span_is(tag->name, "qemu:arg"))
            class.encrypted |= mentions(tag, "sev");
        if (depth >= 2 && span_is(path[1].name, "metadata"))
            class.managed |= in_nsev_namespace(path, depth);
        depth += tag->kind == XML_TAG_OPEN;
    }
    return class;
}
