/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/session-domain.h"

int session_domain_prepare(const char *source, Domain *domain, LaunchSecurity *ret, Error *error) {
    const LaunchSecurity *owner = &domain->owner_security;
    Variant variant;

    int r = domain_measured_variant(source, domain, &variant, error);
    if (r != 0)
        return r;
    if (variant == VARIANT_SNP)
        return refuse(error, REFUSAL_UNFIT,
                      "%s: an SNP guest has no launch session; check its report with 'nsevctl verify'",
                      source);
    if (owner->node && (owner->node != domain->security.node || owner->variant == VARIANT_NONE))
        return refuse(error, REFUSAL_UNFIT,
                      "%s: its <launchSecurity> is set aside or is not SEV's; give the XML as it was written",
                      source);
    if (owner->node) {
        *ret = *owner;
        return 0;
    }

    *ret = launch_security_default(variant == VARIANT_NONE ? VARIANT_ES : variant,
                                   domain_measures_kernel(domain));
    xml_remove(domain->security.node);
    domain->security = (LaunchSecurity){0};
    launch_security_add(domain->root, ret);
    return 0;
}

int session_domain_format(Domain *domain, const Session *session, char **ret_xml) {
    _cleanup_free_ char *certificate =
                            base64_format(session->dh_certificate, sizeof(session->dh_certificate)),
                        *blob = base64_format((const uint8_t *)&session->blob, sizeof(session->blob));
    xmlNode *security = xml_find(domain->root, "launchSecurity");

    if (!certificate || !blob)
        return -ENOMEM;
    xml_set_text(xml_ensure(security, "dhCert", NULL), certificate);
    xml_set_text(xml_ensure(security, "session", NULL), blob);
    return xml_format(domain->doc, ret_xml);
}
