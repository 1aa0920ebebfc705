/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The hook's scanner survives anything, and agrees with libxml2 on XML such as libvirt writes. */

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
    if (xml_parse(FUZZ_SOURCE, text, &doc, &error) != 0 || !libvirt_could_write(xmlDocGetRootElement(doc)))
        return 0;
    ensure(xml_format(doc, &formatted) == 0);

    xmlNode *root = xmlDocGetRootElement(doc), *security = xml_find(root, "launchSecurity");
    DomainClass class = classify_domain(formatted);

    ensure(class.managed == metadata_is_managed(root));
    ensure(class.encrypted ||
           !(xml_attribute_is(security, "type", "sev") || xml_attribute_is(security, "type", "sev-snp")));
    return 0;
}
