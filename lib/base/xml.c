/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/xml.h"

#include <libxml/SAX2.h>
#include <libxml/parser.h>
#include <libxml/xmlsave.h>

#include "lib/base/input.h"
#include "lib/base/xml-scan.h"

DEFINE_CLEANUP(xmlParserCtxt *, xmlFreeParserCtxt)
DEFINE_CLEANUP(xmlBuffer *, xmlBufferFree)

/* libxml2 takes quadratic time over one element's attributes, and over the namespaces in scope. */
static int check_limits(const char *source, const char *text, Error *error) {
    size_t namespaces[INPUT_DEPTH_MAX + 1] = {0}, depth = 0;
    const char *cursor = text;
    XmlTag tag;

    while (xml_scan_tag(&cursor, &tag)) {
        size_t attributes = 0, in_scope = namespaces[depth];
        Span name, value;

        if (tag.kind == XML_TAG_CLOSE) {
            depth -= depth > 0;
            continue;
        }
        if (tag.kind == XML_TAG_DOCTYPE)
            return refuse(error, REFUSAL_INVALID,
                          "%s:%u: <!%.*s> is not accepted, as nsev loads no DTD or entity; remove it", source,
                          input_line_at(text, tag.name.start), (int)MIN_OF(tag.name.length, 20),
                          tag.name.start);
        if (depth == INPUT_DEPTH_MAX)
            return refuse(error, REFUSAL_INVALID,
                          "%s:%u: nested deeper than the limit of %d levels; look for an element left open",
                          source, input_line_at(text, tag.name.start), INPUT_DEPTH_MAX);
        for (; xml_scan_attribute(&tag.attributes, &name, &value); attributes++)
            in_scope += startswith(name.start, "xmlns") != NULL;
        if (attributes > XML_ATTRIBUTES_MAX || in_scope > XML_ATTRIBUTES_MAX)
            return refuse(error, REFUSAL_INVALID,
                          "%s:%u: an element may have %d attributes and namespaces at most; remove some",
                          source, input_line_at(text, tag.name.start), XML_ATTRIBUTES_MAX);
        if (tag.kind == XML_TAG_OPEN)
            namespaces[++depth] = in_scope;
    }
    return 0;
}

typedef struct Parse {
    const char *source;
    Error *error;
    int result;
} Parse;

/* Reports only the first error, as the later ones follow from it. */
static void on_parse_error(void *context, const xmlError *cause) {
    Parse *parse = ((xmlParserCtxt *)context)->_private;

    if (cause->level < XML_ERR_ERROR || parse->result != 0 || cause->code == XML_WAR_NS_URI)
        return;

    _cleanup_free_ char *message = cause->message ? strdup(cause->message) : NULL;
    parse->result = refuse(parse->error, REFUSAL_INVALID, "%s:%d: malformed XML: %.200s", parse->source,
                           MAX_OF(cause->line, 1), message ? text_trim(message) : "unknown cause");
    xmlStopParser(context);
}

/* libxml2 keeps only 16 bits of an element's line, so keep our own. */
static void on_element(void *context, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri,
                       int n_namespaces, const xmlChar **namespaces, int n_attributes, int n_defaulted,
                       const xmlChar **attributes) {
    xmlParserCtxt *parser = context;

    xmlSAX2StartElementNs(context, name, prefix, uri, n_namespaces, namespaces, n_attributes, n_defaulted,
                          attributes);
    if (parser->node) /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is never used as a pointer */
        parser->node->_private = (void *)(uintptr_t)xmlSAX2GetLineNumber(context);
}

/* Notes in the document that an edit ran out of memory. */
static void *checked(xmlNode *within, void *made) {
    if (!made)
        within->doc->_private = within->doc;
    return made;
}

/* Joins the text of a leaf that comments have cut up, since libvirt reads it as one string. */
static void join_leaf_text(xmlNode *node) {
    if (!node->children || !node->children->next || xmlFirstElementChild(node))
        return;

    /* xmlNodeGetContent() would grow its buffer by one part at a time. */
    _cleanup_(xmlBufferFreep) xmlBuffer *text = checked(node, xmlBufferCreate());
    xmlBufferSetAllocationScheme(text, XML_BUFFER_ALLOC_DOUBLEIT);
    for (xmlNode *part = node->children; text && part; part = part->next)
        if (part->type == XML_TEXT_NODE && part->content && xmlBufferCat(text, part->content) != 0)
            checked(node, NULL);
    if (xmlBufferLength(text) > 0)
        xml_set_text(node, (const char *)xmlBufferContent(text));
}

int xml_parse(const char *source, const char *text, xmlDoc **ret, Error *error) {
    Parse parse = {.source = source, .error = error};

    if (text[strspn(text, WHITESPACE)] == '\0')
        return refuse(error, REFUSAL_INVALID, "%s:1: the file is empty; expected a libvirt <domain>", source);

    int r = check_limits(source, text, error);
    if (r != 0)
        return r;

    _cleanup_(xmlFreeParserCtxtp) xmlParserCtxt *parser = xmlNewParserCtxt();
    if (!parser)
        return -ENOMEM;
    parser->_private = &parse;
    parser->sax->serror = (xmlStructuredErrorFunc)on_parse_error;
    parser->sax->startElementNs = on_element;

    _cleanup_(xmlFreeDocp) xmlDoc *doc =
        xmlCtxtReadMemory(parser, text, (int)strlen(text), NULL, "UTF-8",
                          XML_PARSE_NONET | XML_PARSE_NOBLANKS | XML_PARSE_NOCDATA | XML_PARSE_IGNORE_ENC |
                              XML_PARSE_HUGE | XML_PARSE_NODICT);
    if (parse.result != 0)
        return parse.result;
    if (!doc || !(doc->URL = xmlCharStrdup(source)))
        return -ENOMEM;

    xmlNode *root = xmlDocGetRootElement(doc);
    FOREACH_DESCENDANT (node, root)
        if (!node->ns)
            join_leaf_text(node);
    if (doc->_private)
        return -ENOMEM;
    *ret = TAKE_PTR(doc);
    return 0;
}

char *xml_escape_noncharacters(const char *text) {
    char *escaped = calloc(1, strlen(text) * 3 + 1), *end = escaped;

    while (escaped && *text) {
        int length = (int)strnlen(text, 4), c = xmlGetUTF8Char(BAD_CAST text, &length);

        if ((c >= 0xfdd0 && c <= 0xfdef) || (c > 0xffff && (c & 0xfffe) == 0xfffe)) {
            end += sprintf(end, "&#x%X;", (unsigned)c);
            text += length;
        } else {
            *end++ = *text++;
        }
    }
    return escaped;
}

int xml_format(xmlDoc *doc, char **ret) {
    _cleanup_(xmlBufferFreep) xmlBuffer *buffer = doc->_private ? NULL : xmlBufferCreate();
    xmlSaveCtxt *saver = buffer ? xmlSaveToBuffer(buffer, "UTF-8", XML_SAVE_FORMAT | XML_SAVE_NO_DECL) : NULL;

    if (!saver)
        return -ENOMEM;
    xmlBufferSetAllocationScheme(buffer, XML_BUFFER_ALLOC_DOUBLEIT);

    bool failed = xmlSaveDoc(saver, doc) < 0;
    if (xmlSaveClose(saver) < 0 || failed)
        return -ENOMEM;
    *ret = xml_escape_noncharacters((const char *)xmlBufferContent(buffer));
    return *ret ? 0 : -ENOMEM;
}

static size_t escaped_size(const xmlChar *text) {
    size_t size = 0;

    for (; text && *text; text++)
        size += strchr("\"&'<>", *text) ? strlen("&quot;") : 1;
    return size;
}

static size_t written_size(const xmlNode *node, size_t depth) {
    size_t size = 0;

    for (; node; node = node->next) {
        size += escaped_size(node->content);
        if (node->type != XML_ELEMENT_NODE)
            continue;

        size_t tag = 2 * depth + strlen("</:>\n") + escaped_size(node->ns ? node->ns->prefix : NULL) +
                     escaped_size(node->name);
        size += (node->children ? 2 * tag : tag) + written_size(node->children, depth + 1);
        for (const xmlAttr *attribute = node->properties; attribute; attribute = attribute->next)
            size += strlen(" =''") + escaped_size(attribute->name) + written_size(attribute->children, 0);
        for (const xmlNs *ns = node->nsDef; ns; ns = ns->next)
            size += strlen(" xmlns:=''") + escaped_size(ns->prefix) + escaped_size(ns->href);
    }
    return size;
}

size_t xml_size_in_libvirt(const xmlDoc *doc) {
    return written_size(doc->children, 0);
}

char *xml_location(const xmlNode *node) {
    const char *source = (const char *)node->doc->URL;

    /* An element that nsev added has no line of its own. */
    while (!node->_private && node->parent && node->parent->type == XML_ELEMENT_NODE)
        node = node->parent;
    return text_format("%s:%u", source, (unsigned)(uintptr_t)node->_private);
}

int xml_complain(const xmlNode *node, Error *error, const char *format, ...) {
    _cleanup_free_ char *location = xml_location(node);
    _cleanup_free_ char *message = TEXT_FORMAT_REST(format);
    return location && message ? refuse(error, REFUSAL_INVALID, "%s: %s", location, message) : -ENOMEM;
}

const char *xml_namespace(const xmlNode *node) {
    return node->ns && node->ns->href ? (const char *)node->ns->href : "";
}

bool xml_is(const xmlNode *node, const char *name) {
    return node && !node->ns && streq(xml_name(node), name);
}

static xmlNode *find_other(const xmlNode *node, const char *path, const xmlNode *except) {
    size_t length = strcspn(path, "/");

    FOREACH_CHILD (child, (xmlNode *)node) {
        if (child->ns || strncmp(xml_name(child), path, length) != 0 || child->name[length] != '\0')
            continue;

        xmlNode *found = path[length] ? find_other(child, path + length + 1, except) : child;
        if (found && found != except)
            return found;
    }
    return NULL;
}

xmlNode *xml_find(const xmlNode *node, const char *path) {
    return find_other(node, path, NULL);
}

xmlNode *xml_find_second(const xmlNode *node, const char *path) {
    return find_other(node, path, xml_find(node, path));
}

xmlNode *xml_walk(const xmlNode *top, const xmlNode *node) {
    xmlNode *next = xmlFirstElementChild((xmlNode *)node);

    for (; !next && node != top; node = node->parent)
        next = xmlNextElementSibling((xmlNode *)node);
    return next;
}

const char *xml_attribute(const xmlNode *node, const char *name) {
    const xmlAttr *attribute = node ? xmlHasNsProp(node, BAD_CAST name, NULL) : NULL;

    if (!attribute)
        return NULL;
    /* Without entities, a value is at most one text node. */
    return attribute->children ? (const char *)attribute->children->content : "";
}

bool xml_attribute_is(const xmlNode *node, const char *name, const char *value) {
    return streq_ptr(xml_attribute(node, name), value);
}

const char *xml_text(const xmlNode *node) {
    for (const xmlNode *child = node ? node->children : NULL; child; child = child->next)
        if (child->type == XML_TEXT_NODE && !isempty((const char *)child->content))
            return (const char *)child->content;
    return NULL;
}

xmlNode *xml_add(xmlNode *parent, xmlNs *ns, const char *name, const char *text) {
    if (!parent)
        return NULL;
    /* White space left in an empty parent would switch off indentation. */
    if (parent->children && parent->children == parent->last && xmlIsBlankNode(parent->children))
        xml_clear(parent);
    return checked(parent,
                   xmlAddChild(parent, xmlNewDocRawNode(parent->doc, ns, BAD_CAST name, BAD_CAST text)));
}

xmlNode *xml_add_foreign(xmlNode *parent, const char *uri, const char *prefix, const char *name) {
    xmlNode *node = xml_add(parent, NULL, name, NULL);

    if (node) {
        xmlNs *ns = xmlSearchNsByHref(node->doc, node, BAD_CAST uri);

        xmlSetNs(node, ns ? ns : checked(node, xmlNewNs(node, BAD_CAST uri, BAD_CAST prefix)));
    }
    return node;
}

xmlNode *xml_ensure(xmlNode *parent, const char *name, const char *const *neighbours) {
    xmlNode *node = xml_find(parent, name);

    if (node || !(node = xml_add(parent, NULL, name, NULL)))
        return node;
    for (; neighbours && *neighbours; neighbours++)
        if (xml_find(parent, *neighbours))
            return xmlAddNextSibling(xml_find(parent, *neighbours), node);
    return node;
}

void xml_set_attribute(xmlNode *node, const char *name, const char *value) {
    if (node)
        checked(node, xmlSetNsProp(node, NULL, BAD_CAST name, BAD_CAST value));
}

void xml_unset_attribute(xmlNode *node, const char *name) {
    if (node)
        xmlUnsetNsProp(node, NULL, BAD_CAST name);
}

void xml_set_text(xmlNode *node, const char *text) {
    /* Made first, as `text` may point into what it replaces. */
    xmlNode *content = node ? checked(node, xmlNewDocText(node->doc, BAD_CAST text)) : NULL;

    if (!content)
        return;
    for (xmlNode *child = node->children, *next; child; child = next) {
        next = child->next;
        if (child->type == XML_TEXT_NODE)
            xml_remove(child);
    }
    xmlAddChild(node, content);
}

xmlNode *xml_copy_into(xmlNode *parent, xmlNs *ns, const char *name, xmlNode *original) {
    xmlNode *copy = xml_add(parent, ns, name, NULL);

    for (const xmlAttr *attribute = original->properties; attribute; attribute = attribute->next)
        if (!attribute->ns)
            xml_set_attribute(copy, (const char *)attribute->name,
                              xml_attribute(original, (const char *)attribute->name));
    FOREACH_CHILD (child, original)
        if (streq(xml_namespace(child), xml_namespace(original)))
            xml_add(copy, ns, xml_name(child), xml_text(child));
    return copy;
}

xmlNode *xml_add_copy(xmlNode *parent, xmlNode *original) {
    return parent ? checked(parent, xmlAddChild(parent, xmlDocCopyNode(original, parent->doc, 1))) : NULL;
}

void xml_clear(xmlNode *node) {
    while (node && node->children)
        xml_remove(node->children);
}

void xml_remove(xmlNode *node) {
    xmlUnlinkNode(node);
    xmlFreeNode(node);
}

void xml_remove_and_prune(xmlNode *node) {
    xml_remove(node && !xmlNextElementSibling(node) && !xmlPreviousElementSibling(node) ? node->parent
                                                                                        : node);
}
