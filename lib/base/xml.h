/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <libxml/tree.h>

#include "lib/base/error.h"
#include "lib/base/text.h"

#define XML_ATTRIBUTES_MAX 256

/* What messages call XML that came from libvirt, whose lines are those of 'virsh dumpxml'. */
#define LIBVIRT_XML_SOURCE "dumpxml"

DEFINE_CLEANUP(xmlDoc *, xmlFreeDoc)

/* Parses decoded text. Nothing outside the text is ever read, as a DOCTYPE is refused. */
int xml_parse(const char *source, const char *text, xmlDoc **ret, Error *error);
int xml_format(xmlDoc *doc, char **ret);
/* Writes as references those of Unicode's noncharacters that XML allows, as sd-bus allows none. */
char *xml_escape_noncharacters(const char *text);
/* About how many bytes libvirt would take to write the document: it indents, and escapes even quotes. */
size_t xml_size_in_libvirt(const xmlDoc *doc);

/* Reports a mistake at a node's file and line, and returns REFUSAL_INVALID. */
int xml_complain(const xmlNode *node, Error *error, const char *format, ...) _printf_(3, 4);
char *xml_location(const xmlNode *node);

/*
 * Readers. All take NULL for a node that is absent. Names mean elements and attributes in no namespace, and
 * the first match counts, as in libvirt's XPath.
 */
static inline const char *xml_name(const xmlNode *node) {
    return (const char *)node->name;
}

/* "" for no namespace. */
const char *xml_namespace(const xmlNode *node);
bool xml_is(const xmlNode *node, const char *name);
/* The first element at a path of child names, such as "os/loader". */
xmlNode *xml_find(const xmlNode *node, const char *path);
/* The next one at that path, which libvirt would ignore. */
xmlNode *xml_find_second(const xmlNode *node, const char *path);
/* The element after `node` in document order, within `top`. */
xmlNode *xml_walk(const xmlNode *top, const xmlNode *node);
const char *xml_attribute(const xmlNode *node, const char *name);
bool xml_attribute_is(const xmlNode *node, const char *name, const char *value);
/* NULL if the element holds no text. */
const char *xml_text(const xmlNode *node);

/* The body may remove `child`, but not the element after it. */
#define FOREACH_CHILD(child, parent)                                     \
    for (xmlNode *child = xmlFirstElementChild(parent), *_after_##child; \
         (child) && (_after_##child = xmlNextElementSibling(child), true); (child) = _after_##child)
#define FOREACH_DESCENDANT(node, top) \
    for (xmlNode *node = xml_walk((top), (top)); (node); (node) = xml_walk((top), (node)))

/*
 * Writers. All take NULL, and running out of memory makes xml_format() fail, so that a run of edits needs no
 * checks. Text is always stored as text, never parsed.
 */
xmlNode *xml_add(xmlNode *parent, xmlNs *ns, const char *name, const char *text);
/* Adds an element that declares its own namespace. */
xmlNode *xml_add_foreign(xmlNode *parent, const char *uri, const char *prefix, const char *name);
/* Finds a child, or adds it after the first of the NULL-terminated `neighbours` that exists. */
xmlNode *xml_ensure(xmlNode *parent, const char *name, const char *const *neighbours);
void xml_set_attribute(xmlNode *node, const char *name, const char *value);
void xml_unset_attribute(xmlNode *node, const char *name);
void xml_set_text(xmlNode *node, const char *text);
/* Copies an element into the namespace `ns`, with its attributes and its children's text. */
xmlNode *xml_copy_into(xmlNode *parent, xmlNs *ns, const char *name, xmlNode *original);
/* Copies an element of any document, with all that it holds. */
xmlNode *xml_add_copy(xmlNode *parent, xmlNode *original);
void xml_clear(xmlNode *node);
void xml_remove(xmlNode *node);
/* Also removes the parent, if that leaves it with no element. */
void xml_remove_and_prune(xmlNode *node);
