/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/domain.h"

#include <systemd/sd-id128.h>

#include "lib/domain/metadata.h"
#include "lib/domain/qemu-arguments.h"

/* Leaves room for what rendering and libvirt add. */
#define DOMAIN_SIZE_MAX_MIB 3

void domain_free(Domain *domain) {
    if (domain) {
        xmlFreeDoc(domain->doc);
        free(domain);
    }
}

/* Without a <uuid>, libvirt takes the one meant for SMBIOS. */
static xmlNode *find_uuid(xmlNode *root) {
    if (xml_text(xml_find(root, "uuid")))
        return xml_find(root, "uuid");
    FOREACH_CHILD (entry, xml_find(root, "sysinfo/system"))
        if (xml_attribute_is(entry, "name", "uuid") && xml_text(entry))
            return entry;
    return NULL;
}

static int read_basics(Domain *domain, Error *error) {
    xmlNode *name = xml_find(domain->root, "name"), *uuid = find_uuid(domain->root);
    int result = 0;

    if (!xml_text(name))
        result = xml_complain(name ? name : domain->root, error, "the domain has no name; add <name>");
    else if (!TEXT_COPY(domain->name, xml_text(name)))
        result =
            xml_complain(name, error, "<name> is longer than %d bytes; shorten it", DOMAIN_NAME_SIZE - 1);
    if (uuid && !uuid_parse(xml_text(uuid), &domain->uuid))
        keep_first(&result,
                   xml_complain(uuid, error,
                                "\"%.80s\" is not a UUID; write 32 hexadecimal digits, or leave it out",
                                xml_text(uuid)));
    keep_first(&result, domain_size_read(domain->root, &domain->size, error));
    keep_first(&result,
               launch_security_read(xml_find(domain->root, "launchSecurity"), &domain->security, error));
    if (!domain->security.node)
        domain->security = qemu_arguments_security(domain->root);
    domain->managed = metadata_is_managed(domain->root);
    return result;
}

static int read_owner_security(Domain *domain, Error *error) {
    if (domain->security.node && !domain_rendered_security(domain)) {
        domain->owner_security = domain->security;
        return 0;
    }
    return launch_security_read(rendered_set_aside(domain->guest_element), &domain->owner_security, error);
}

static int read_xpti(Domain *domain, Error *error) {
    xmlNode *node = domain->xen_element = metadata_find_xen(domain->guest_element);

    domain->xpti = SUPPORT_UNKNOWN;
    if (!node)
        return 0;
    if (!words_contain(WORDS("on", "off"), xml_attribute(node, "xpti")) || node->properties->next ||
        xmlFirstElementChild(node))
        return xml_complain(node, error,
                            "<nsev:xen> takes only xpti=\"on\" or xpti=\"off\"; write one of those");
    domain->xpti = support_if(xml_attribute_is(node, "xpti", "on"));
    return 0;
}

int domain_read_request(Domain *domain, const RequestOptions *options, Error *error) {
    int result =
        metadata_read_request(domain->root, options, &domain->guest_element, &domain->request, error);

    if (result < 0)
        return result;
    if (strchr(domain->name, '/') || !text_is_printable(domain->name))
        keep_first(
            &result,
            xml_complain(xml_find(domain->root, "name"), error,
                         "<name> holds a '/', a line break or another unprintable character; remove it"));
    keep_first(&result, read_owner_security(domain, error));
    keep_first(&result, l1_request_read(metadata_find_l1(domain->guest_element), &domain->l1, error));
    keep_first(&result, read_xpti(domain, error));

    domain->rendered_variant =
        variant_from_name(xml_attribute(rendered_find(domain->guest_element), "variant"));
    domain->never_rendered = !rendered_find(domain->guest_element);
    return result;
}

static int parse(const char *source, const char *text, bool with_request, const RequestOptions *options,
                 Domain **ret, Error *error) {
    _cleanup_(domain_freep) Domain *domain = calloc(1, sizeof(Domain));

    int r = domain ? xml_parse(source, text, &domain->doc, error) : -ENOMEM;
    if (r != 0)
        return r;
    domain->root = xmlDocGetRootElement(domain->doc);
    if (!xml_is(domain->root, "domain"))
        return xml_complain(
            domain->root, error,
            "the top element is <%.80s>%s; give a libvirt <domain>, as 'virsh dumpxml' prints it",
            xml_name(domain->root), domain->root->ns ? " in a namespace" : "");

    r = read_basics(domain, error);
    if (with_request)
        keep_first(&r, domain_read_request(domain, options, error));
    if (r == 0)
        *ret = TAKE_PTR(domain);
    return r;
}

int domain_parse(const char *source, const char *text, Domain **ret, Error *error) {
    return parse(source, text, false, NULL, ret, error);
}

int domain_parse_request(const char *source, const char *text, const RequestOptions *options, Domain **ret,
                         Error *error) {
    return parse(source, text, true, options, ret, error);
}

int domain_check_size(const char *source, const Domain *domain, Error *error) {
    if (xml_size_in_libvirt(domain->doc) > DOMAIN_SIZE_MAX_MIB * MIB)
        return refuse(
            error, REFUSAL_INVALID,
            "%s: over the limit of %d MiB once it is indented and escaped, as libvirt carries only 4; "
            "shorten its <description> or <metadata>",
            source, DOMAIN_SIZE_MAX_MIB);
    return 0;
}

int domain_ensure_uuid(Domain *domain) {
    if (!*domain->uuid.text) {
        sd_id128_t id;
        int r = sd_id128_randomize(&id);

        if (r < 0)
            return r;
        snprintf(domain->uuid.text, sizeof(domain->uuid.text), SD_ID128_UUID_FORMAT_STR,
                 SD_ID128_FORMAT_VAL(id));
    }
    if (!xml_text(xml_find(domain->root, "uuid")))
        xml_set_text(xml_ensure(domain->root, "uuid", WORDS("name")), domain->uuid.text);
    return 0;
}

const xmlNode *domain_own_lock(const Domain *domain) {
    return rendered_value(domain->guest_element, "locked") ? NULL
                                                           : xml_find(domain->root, "memoryBacking/locked");
}

const xmlNode *domain_populates_memory(const Domain *domain) {
    const xmlNode *allocation = xml_find(domain->root, "memoryBacking/allocation");

    if (domain->size.huge_pages && !domain_rendered_flag(domain, domain->size.huge_pages))
        return domain->size.huge_pages;
    return xml_attribute_is(allocation, "mode", "immediate") ? allocation : domain_own_lock(domain);
}

bool domain_is_paravirtual(const Domain *domain) {
    return xml_attribute_is(domain->root, "type", "xen") &&
           words_contain(WORDS("xen", "linux"), xml_text(xml_find(domain->root, "os/type")));
}

bool domain_boots_kernel(const Domain *domain) {
    return xml_text(xml_find(domain->root, "os/kernel")) != NULL;
}

bool domain_restarts_at_reboot(const Domain *domain) {
    return streq_ptr(xml_text(xml_find(domain->root, "on_reboot")), "restart");
}

/* With no policy, libvirt requires it. */
bool cpu_feature_is_off(const xmlNode *feature) {
    return xml_attribute_is(feature, "policy", "disable") || xml_attribute_is(feature, "policy", "forbid");
}

bool domain_requires_cpu_feature(const Domain *domain, const char *name) {
    FOREACH_CPU_FEATURE (feature, domain, name)
        if (!xml_attribute(feature, "policy") ||
            words_contain(WORDS("require", "force"), xml_attribute(feature, "policy")))
            return true;
    return false;
}

bool domain_measures_kernel(const Domain *domain) {
    return domain_boots_kernel(domain) &&
           (domain->owner_security.kernel_hashes || domain->request.attestation != ATTESTATION_NONE);
}

bool domain_rendered(const Domain *domain, const char *what, const xmlNode *node) {
    return xml_text(node) && streq_ptr(xml_text(node), rendered_value(domain->guest_element, what));
}

bool domain_rendered_flag(const Domain *domain, const xmlNode *flag) {
    return flag && !xmlFirstElementChild((xmlNode *)flag) &&
           rendered_value(domain->guest_element, xml_name(flag));
}

bool domain_rendered_for(const Domain *domain, const Backend *backend) {
    return xml_attribute_is(rendered_find(domain->guest_element), "stack", backend->name);
}

bool domain_rendered_security(const Domain *domain) {
    return domain->security.node && !domain->security.has_other_fields &&
           streq_ptr(rendered_value(domain->guest_element, "launch-security"),
                     launch_security_summary(&domain->security).text);
}

bool domain_has_foreign_cbitpos(const Domain *domain, const Target *target) {
    return domain->owner_security.cbitpos_node && target->host.cbitpos != AMOUNT_UNKNOWN &&
           domain->owner_security.cbitpos != target->host.cbitpos;
}
