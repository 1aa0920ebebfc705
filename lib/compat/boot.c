/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Checks a domain's firmware and kernel. */

#include "lib/compat/areas.h"

static void check_secure_boot(Compat *check, xmlNode *loader) {
    xmlNode *smm = xml_find(check->root, "features/smm");

    if (selection_has_secure_boot(check->domain))
        return;
    if (xml_attribute_is(loader, "secure", "yes"))
        reject(
            check, CHOICES_ES_AND_SNP, loader,
            "<loader secure='yes'> needs SMM, which ES and SNP guests lack; use firmware without Secure Boot");
    FOREACH_CHILD (feature, xml_find(check->root, "os/firmware"))
        if (xml_attribute_is(feature, "enabled", "yes"))
            reject(
                check, CHOICES_ES_AND_SNP, feature,
                "<feature> asks for Secure Boot firmware, which needs SMM, and ES and SNP guests lack that; "
                "remove <firmware>");
    if (smm && !xml_attribute_is(smm, "state", "off"))
        reject(check, CHOICES_ES_AND_SNP, smm, "<smm> does not work with encrypted registers; remove it");
}

void check_firmware(Compat *check) {
    xmlNode *os = xml_find(check->root, "os"), *loader = xml_find(os, "loader"),
            *nvram = xml_find(os, "nvram");

    if (domain_rendered(check->domain, "loader", loader) && !xml_attribute_is(loader, "secure", "yes"))
        loader = NULL;
    check_secure_boot(check, loader);

    if (xml_attribute_is(os, "firmware", "bios"))
        reject(check, CHOICES_ALL, os,
               "<os firmware='bios'> cannot boot an encrypted guest; remove the attribute");
    else if (loader || nvram || xml_attribute(os, "firmware"))
        reject(
            check, CHOICES_PASSTHROUGH, loader ? loader : os,
            "passthrough needs nsev's own firmware; remove <loader>, <nvram> and firmware='efi' from <os>");

    if (xml_attribute_is(loader, "readonly", "no") && !xml_attribute_is(loader, "type", "pflash"))
        reject(check, CHOICES_VIRTUALIZATION, loader,
               "<loader readonly='no'> is a ROM, which cannot be written; remove the attribute");
    if (firmware_is_libvirts_selection(check->domain))
        return;
    if (nvram)
        reject(check, OWN_KEY_SNP, nvram,
               "<nvram> is a writable variable store, which an SNP guest cannot have; remove it");
    if (!xml_text(loader) || !xml_attribute_is(loader, "type", "pflash"))
        return;
    if (!check->target->settings.snp_firmware_in_flash)
        reject(
            check, OWN_KEY_SNP, loader,
            "<loader type='pflash'> cannot boot an SNP guest here; remove it to get OVMF, or use type='rom'");
    else if (!xml_attribute_is(loader, "stateless", "yes"))
        reject(check, OWN_KEY_SNP, loader,
               "<loader type='pflash'> gets a writable variable store, which an SNP guest cannot have; add "
               "stateless='yes'");
}

void check_boot(Compat *check) {
    const Domain *domain = check->domain;
    xmlNode *os = xml_find(check->root, "os"), *shim = xml_find(os, "shim");
    const char *attestation = request_get(&domain->request, REQUEST_ATTESTATION);

    if (!domain_boots_kernel(domain))
        reject(check, CHOICES_PASSTHROUGH, os ? os : check->root,
               "passthrough boots a kernel directly, but <os> has no <kernel>; add one");
    if (shim)
        reject(check, CHOICES_PASSTHROUGH, shim,
               "passthrough has no UEFI, and would ignore <shim>; remove it");
    if (shim && domain_measures_kernel(domain))
        reject(check, CHOICES_VIRTUALIZATION, shim,
               "<shim> is never measured, and so must not run before a measured kernel; remove it");
    if (domain->request.attestation == ATTESTATION_NONE)
        return;
    if (!domain_boots_kernel(domain))
        reject(check, CHOICES_VIRTUALIZATION, os ? os : check->root,
               "attestation=\"%s\" needs a measured kernel, but <os> has no <kernel>; add one", attestation);
    if (xml_attribute_is(domain->owner_security.node, "kernelHashes", "no"))
        reject(
            check, CHOICES_VIRTUALIZATION, domain->owner_security.node,
            "attestation=\"%s\" needs a measured kernel, but <launchSecurity> has kernelHashes='no'; remove that",
            attestation);
}
