/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/metadata-edit.h"

#include "lib/base/input.h"
#include "lib/base/paths.h"
#include "lib/domain/metadata.h"

#define ELEMENT_SOURCE "metadata"
#define NEEDS_REQUEST                                                                                       \
    "a passthrough guest's XML cannot run without its request; to make it an ordinary, unencrypted guest, " \
    "use 'nsevctl disown'"

/* Adds the element to a <metadata> as libvirt would. */
static int add_element(xmlNode *metadata, const MetadataEdit *edit, xmlNode **ret, Error *error) {
    _cleanup_(xmlFreeDocp) xmlDoc *doc = NULL;
    _cleanup_free_ char *text = NULL;

    int r = input_decode(ELEMENT_SOURCE, edit->element, strlen(edit->element), &text, error);
    if (r == 0)
        r = xml_parse(ELEMENT_SOURCE, text, &doc, error);
    if (r != 0)
        return r;

    xmlNode *element = xml_add_copy(metadata, xmlDocGetRootElement(doc));
    if (!element)
        return -ENOMEM;

    xmlNs *ns = element->ns ? element->ns : xmlNewNs(element, BAD_CAST edit->uri, BAD_CAST edit->prefix);
    if (!ns)
        return refuse(error, REFUSAL_INVALID, "\"%.80s\" cannot be this element's prefix; use another key",
                      edit->prefix);
    for (xmlNode *node = element; node; node = xml_walk(element, node))
        if (!node->ns)
            xmlSetNs(node, ns);
    *ret = element;
    return 0;
}

int metadata_edit_check(const MetadataEdit *edit, bool *ret_is_request, Error *error) {
    _cleanup_(xmlFreeDocp) xmlDoc *doc = NULL;
    xmlNode *element;

    int r = xml_parse(ELEMENT_SOURCE, "<domain><metadata/></domain>", &doc, error);
    if (r != 0)
        return r;

    xmlNode *root = xmlDocGetRootElement(doc);
    r = add_element(xml_find(root, "metadata"), edit, &element, error);
    if (r > 0 && !startswith(edit->uri, NSEV_NAMESPACE_FAMILY))
        r = 0; /* libvirt is the judge of other people's XML */
    *ret_is_request = metadata_is_managed(root);
    if (r == 0)
        r = metadata_check_request(root, error);
    /* libvirt would delete the request to make room for it. */
    if (r == 0 && !*ret_is_request && streq(edit->uri, NSEV_NAMESPACE))
        return refuse(error, REFUSAL_INVALID,
                      ELEMENT_SOURCE ": the element has a namespace other than \"" NSEV_NAMESPACE
                                     "\"; leave its xmlns out");
    return r;
}

int metadata_edit_apply(const MetadataEdit *edit, const char *domain_xml, char **ret_xml, Error *error) {
    _cleanup_(xmlFreeDocp) xmlDoc *doc = NULL;
    xmlNode *request = NULL;

    int r = xml_parse(LIBVIRT_XML_SOURCE, domain_xml, &doc, error);
    if (r != 0)
        return r;

    xmlNode *root = xmlDocGetRootElement(doc), *earlier = metadata_find_own(root);
    r = add_element(xml_ensure(root, "metadata", NULL), edit, &request, error);
    if (r != 0)
        return r;

    /* Keep the domain's own <nsev:rendered>, since one in the edit may be stale or forged. */
    xml_remove(rendered_find(request));
    if (rendered_find(earlier))
        xml_add_copy(request, rendered_find(earlier));
    xml_remove(earlier);
    return xml_format(doc, ret_xml);
}

int metadata_extract_request(const char *domain_xml, char **ret_element, Error *error) {
    _cleanup_(xmlFreeDocp) xmlDoc *doc = NULL;

    int r = xml_parse(LIBVIRT_XML_SOURCE, domain_xml, &doc, error);
    if (r != 0)
        return r;

    xmlNode *request = metadata_find_own(xmlDocGetRootElement(doc));
    if (!request)
        return -EBADMSG;
    for (xmlNode *node = request; node; node = xml_walk(request, node)) {
        xmlSetNs(node, NULL);
        for (xmlAttr *attribute = node->properties; attribute; attribute = attribute->next)
            xmlSetNs((xmlNode *)attribute, NULL);
    }
    for (xmlNode *node = request; node; node = xml_walk(request, node))
        xmlFreeNsList(TAKE_PTR(node->nsDef));
    xmlFreeNode(xmlDocSetRootElement(doc, request));
    return xml_format(doc, ret_element);
}

int metadata_is_passthrough(const char *domain_xml, bool *ret, Error *error) {
    _cleanup_(xmlFreeDocp) xmlDoc *doc = NULL;

    int r = xml_parse(LIBVIRT_XML_SOURCE, domain_xml, &doc, error);
    *ret = r == 0 && xml_attribute_is(rendered_find(metadata_find_own(xmlDocGetRootElement(doc))),
                                      "mechanism", mechanism_names[MECHANISM_PASSTHROUGH]);
    return r;
}

int metadata_check_removal(const char *domain_xml, Error *error) {
    bool passthrough;

    int r = metadata_is_passthrough(domain_xml, &passthrough, error);
    return passthrough ? refuse(error, REFUSAL_UNFIT, NEEDS_REQUEST) : r;
}

int metadata_check_leftovers(xmlNode *root, Error *error) {
    if (metadata_is_managed(root))
        return 0;
    for (xmlNode *node = root; node; node = xml_walk(root, node)) {
        const char *value = streq(xml_name(node), "arg") ? xml_attribute(node, "value") : NULL;

        if (value && startswith(value, NSEV_GUEST_RUNTIME_DIR "/"))
            return refuse(error, REFUSAL_UNFIT, NEEDS_REQUEST);
    }
    return 0;
}

static bool same_request(xmlNode *first, xmlNode *second) {
    Request requests[2];
    xmlNode *element;

    if (!second || !metadata_is_managed(second) ||
        metadata_read_request(first, NULL, &element, &requests[0], NO_REASONS) != 0 ||
        metadata_read_request(second, NULL, &element, &requests[1], NO_REASONS) != 0)
        return false;
    for (RequestField field = 0; field < _REQUEST_FIELD_MAX; field++)
        if (!streq(request_get(&requests[0], field), request_get(&requests[1], field)))
            return false;
    return true;
}

int metadata_check_revert(const char *domain_xml, const char *snapshot_xml, Error *error) {
    _cleanup_(xmlFreeDocp) xmlDoc *domain = NULL, *snapshot = NULL;

    int r = xml_parse(LIBVIRT_XML_SOURCE, domain_xml, &domain, error);
    if (r == 0)
        r = xml_parse("snapshot-dumpxml", snapshot_xml, &snapshot, error);
    if (r != 0)
        return r;

    /* A snapshot of a running guest has both of its definitions. */
    xmlNode *root = xmlDocGetRootElement(snapshot), *stored = xml_find(root, "inactiveDomain");
    if (same_request(xmlDocGetRootElement(domain), stored ? stored : xml_find(root, "domain")))
        return 0;
    return refuse(
        error, REFUSAL_CONFLICT,
        "the snapshot is from before the guest's present request, and would undo that; if you mean it "
        "to, use --force");
}
