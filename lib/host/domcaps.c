/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What libvirt's domain capabilities say of SEV. */

#include "lib/base/xml.h"
#include "lib/host/readings.h"

static uint64_t child_number(const xmlNode *parent, const char *name) {
    uint64_t number;

    return text_trimmed_to_uint64(xml_text(xml_find(parent, name)), 10, &number) ? number : AMOUNT_UNKNOWN;
}

/* libvirt subtracts without a sign, so an empty range can come out as some four billion. */
static uint64_t child_count(const xmlNode *parent, const char *name) {
    uint64_t count = child_number(parent, name);

    return count != AMOUNT_UNKNOWN && count > INT32_MAX ? 0 : count;
}

static void read_features(const xmlNode *features, LibvirtReading *libvirt) {
    xmlNode *sev = xml_find(features, "sev"), *types = xml_find(features, "launchSecurity");
    uint64_t cbitpos = child_number(sev, "cbitpos");

    libvirt->known = true;
    libvirt->sev = xml_attribute_is(sev, "supported", "yes");
    libvirt->cbitpos = cbitpos >= 1 && cbitpos <= 63 ? cbitpos : AMOUNT_UNKNOWN;
    libvirt->asids = (AsidCounts){child_count(sev, "maxGuests"), child_count(sev, "maxESGuests")};
    libvirt->lists_types = types != NULL;
    FOREACH_CHILD (value, xml_find(types, "enum"))
        libvirt->snp |= streq_ptr(xml_text(value), "sev-snp");
}

int readings_parse_domcaps(const char *xml, LibvirtReading *ret, Error *error) {
    _cleanup_(xmlFreeDocp) xmlDoc *doc = NULL;

    *ret = (LibvirtReading){.cbitpos = AMOUNT_UNKNOWN, .asids = ASID_COUNTS_UNKNOWN};
    if (!xml)
        return 0;

    int r = xml_parse("domain capabilities", xml, &doc, error);
    if (r != 0)
        return r;

    xmlNode *root = xmlDocGetRootElement(doc);
    const char *machine = xml_text(xml_find(root, "machine"));
    if (machine && startswith(machine, "pc-"))
        version_parse(strrchr(machine, '-') + 1, &ret->machine_version);
    if (xml_is(root, "domainCapabilities"))
        read_features(xml_find(root, "features"), ret);
    else
        r = xml_complain(root, error,
                         "expected <domainCapabilities>; give the output of 'virsh domcapabilities'");

    return r;
}
