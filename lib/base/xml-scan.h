/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/macro.h"

/*
 * Finds the tags in XML text, with libc alone and in linear time. It validates nothing. The hook uses it on
 * what libvirt wrote, and the real reader uses it to enforce limits before libxml2 sees the text.
 */
typedef struct Span {
    const char *start;
    size_t length;
} Span;

typedef enum XmlTagKind {
    XML_TAG_OPEN,
    XML_TAG_CLOSE,
    XML_TAG_EMPTY,
    XML_TAG_DOCTYPE,
} XmlTagKind;

typedef struct XmlTag {
    XmlTagKind kind;
    Span name;
    Span attributes;
} XmlTag;

/* Advances to just past the next tag. Returns false at the end of the text. */
bool xml_scan_tag(const char **cursor, XmlTag *ret);
/* Takes the next attribute off the front of `attributes`. */
bool xml_scan_attribute(Span *attributes, Span *ret_name, Span *ret_value);

static inline bool span_is(Span span, const char *text) {
    return span.length == strlen(text) && memcmp(span.start, text, span.length) == 0;
}
