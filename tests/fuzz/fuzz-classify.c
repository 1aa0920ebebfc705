/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The hook's and the filter's shortcuts survive anything, and agree with libxml2. */

#include "lib/domain/metadata-edit.h"
#include "lib/domain/metadata.h"
#include "libvirt-hooks/classify.h"
#include "tests/fuzz/fuzz.h"

/* libvirt writes one <metadata> at most, and puts it in no namespace. */
static bool libvirt_could_write(xmlNode *root) {
    FOREACH_CHILD (child, root)
        if (streq(xml_name(child), "metadata") && child != xml_find(root, "metadata"))
            return false;
    return xml_is(root, "domain");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_free_ char *text = strndup((const char *)data, size), *formatted = NULL;
    _cleanup_(error_done) Error error = {0};
    _cleanup_(xmlFreeDocp) xmlDoc *doc = NULL;

    ensure(text);
    classify_domain(text);
    if (xml_parse(FUZZ_SOURCE, text, &doc, &error) != 0)
        return 0;

    xmlNode *root = xmlDocGetRootElement(doc), *security = xml_find(root, "launchSecurity");
    ensure(metadata_may_be_mentioned(text) ||
           (!metadata_is_managed(root) && metadata_check_request(root, &error) == 0 &&
            metadata_check_leftovers(root, &error) == 0));
    if (!libvirt_could_write(root))
        return 0;
    ensure(xml_format(doc, &formatted) == 0);

    DomainClass class = classify_domain(formatted);

    ensure(class.managed == metadata_is_managed(root));
    ensure(class.encrypted ||
           !(xml_attribute_is(security, "type", "sev") || xml_attribute_is(security, "type", "sev-snp")));
    return 0;
}
