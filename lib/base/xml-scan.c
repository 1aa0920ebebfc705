/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/xml-scan.h"

#include "lib/base/text.h"

/* Not strstr(), which under ASan measures all the rest of the text at each call. */
static const char *skip_past(const char *text, const char *terminator) {
    while (*text && !(*text == *terminator && startswith(text, terminator)))
        text++;
    return *text ? text + strlen(terminator) : text;
}

/* The next '<' that is not in, and does not begin, a comment, CDATA section or processing instruction. */
static const char *find_tag(const char *at) {
    while ((at = strchr(at, '<'))) {
        if (startswith(at, "<!--"))
            at = skip_past(at + 4, "-->");
        else if (startswith(at, "<![CDATA["))
            at = skip_past(at, "]]>");
        else if (startswith(at, "<?"))
            at = skip_past(at, "?>");
        else
            break;
    }
    return at;
}

bool xml_scan_tag(const char **cursor, XmlTag *ret) {
    const char *at = find_tag(*cursor);

    if (!at)
        return false;
    at++;
    ret->kind = *at == '/' ? XML_TAG_CLOSE : *at == '!' ? XML_TAG_DOCTYPE : XML_TAG_OPEN;
    at += ret->kind != XML_TAG_OPEN;
    ret->name = (Span){at, strcspn(at, WHITESPACE "/>")};

    const char *attributes = at + ret->name.length;
    for (at = attributes; *at && *at != '>';)
        if (*at == '"' || *at == '\'')
            at = skip_past(at + 1, *at == '"' ? "\"" : "'");
        else
            at++;
    ret->attributes = (Span){attributes, (size_t)(at - attributes)};
    if (ret->kind == XML_TAG_OPEN && at[-1] == '/')
        ret->kind = XML_TAG_EMPTY;
    *cursor = *at ? at + 1 : at;
    return true;
}

bool xml_scan_attribute(Span *attributes, Span *ret_name, Span *ret_value) {
    const char *end = attributes->start + attributes->length;
    const char *name = attributes->start + strspn(attributes->start, WHITESPACE), *open = name;

    while (open < end && *open != '"' && *open != '\'')
        open++;

    const char *close = open < end ? memchr(open + 1, *open, (size_t)(end - open - 1)) : NULL;
    if (!close)
        return false;
    *ret_name = (Span){name, strcspn(name, WHITESPACE "=\"'")};
    *ret_value = (Span){open + 1, (size_t)(close - open - 1)};
    *attributes = (Span){close + 1, (size_t)(end - close - 1)};
    return true;
}
