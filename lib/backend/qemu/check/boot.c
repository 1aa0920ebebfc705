/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Checks a domain's firmware and kernel. */

#include "lib/backend/qemu/check/check.h"
#include "lib/base/bytes.h"
#include "lib/sev/firmware.h"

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

/* OVMF has its table and its SNP metadata in its last pages, and reading all of it would slow each start. */
#define TAIL_SIZE (64 * UINT64_C(1024))
#define VOLUME_SIGNATURE_OFFSET 0x28

typedef struct Image {
    const char *path;
    const char *name; /* in messages */
    const char *remedy;
    const xmlNode *node;
} Image;

static bool parse_tail(int fd, uint64_t size, uint64_t tail_size, FirmwareTable *ret) {
    _cleanup_blob_ Blob tail = {malloc(tail_size), tail_size};

    return tail.bytes && pread(fd, tail.bytes, tail.size, (off_t)(size - tail.size)) == (ssize_t)tail.size &&
           firmware_table_parse("", &tail, ret, NO_REASONS) == 0;
}

/* An OVMF from before SEV-ES has no table, but begins with a firmware volume like any other. */
static bool is_uefi(int fd) {
    char signature[4];

    return pread(fd, signature, sizeof(signature), VOLUME_SIGNATURE_OFFSET) == sizeof(signature) &&
           memcmp(signature, "_FVH", sizeof(signature)) == 0;
}

static void check_image(Compat *check, const Image *image, ChoiceSet choices) {
    _cleanup_close_ int fd = -1;
    FirmwareTable table;
    uint64_t size;

    if (domain_file_open(check->findings, image->path, &fd, &size))
        return;
    if (size == 0 || size % GUEST_PAGE_SIZE != 0 || size > FIRMWARE_SIZE_MAX ||
        !(parse_tail(fd, size, MIN_OF(size, TAIL_SIZE), &table) || parse_tail(fd, size, size, &table))) {
        reject(check, choices, image->node, "%s \"%.200s\" is damaged, or is not firmware; %s", image->name,
               image->path, image->remedy);
        return;
    }

    for (Variant variant = VARIANT_SEV; variant < _VARIANT_MAX; variant++) {
        ChoiceSet these = choices & CHOICES_WITH_VARIANT(variant);

        if (!firmware_has_table_for(&table, variant) || (table.ap_reset_address == 0 && !is_uefi(fd)))
            reject(check, these, image->node, "%s \"%.200s\" cannot boot an %s guest; %s", image->name,
                   image->path, variant_names[variant], image->remedy);
        else if (domain_measures_kernel(check->domain) && !firmware_has_room_for_hashes(&table, variant))
            reject(check, these, image->node,
                   "%s \"%.200s\" has no room for kernel hashes, which only OVMF's AmdSev build has; %s",
                   image->name, image->path, image->remedy);
    }
}

/* Whether the firmware's image, where it can be read, can boot each variant. */
void check_firmware_image(Compat *check) {
    const Settings *settings = &check->target->settings;
    xmlNode *os = xml_find(check->root, "os"), *loader = xml_find(os, "loader");
    bool measured = domain_measures_kernel(check->domain);

    if (check->domain->files_off_limits || !target_encrypts(check->target))
        return;
    if (xml_text(loader) && !domain_rendered(check->domain, "loader", loader) &&
        !firmware_is_libvirts_selection(check->domain)) {
        if (!xml_attribute_is(loader, "format", "qcow2"))
            check_image(check,
                        &(Image){xml_text(loader), "<loader>", "remove it, and nsev picks one", loader},
                        CHOICES_VIRTUALIZATION);
        return;
    }

    /* With --host-facts the host's files are not here. With firmware='efi', only SNP surely gets ours. */
    if (check->target->local)
        check_image(check,
                    &(Image){measured ? settings->measured_firmware : settings->firmware,
                             "the host's firmware",
                             measured ? "correct firmware.measured in the settings"
                                      : "correct firmware.default in the settings",
                             os ? os : check->root},
                    xml_attribute(os, "firmware") ? OWN_KEY_SNP : CHOICES_VIRTUALIZATION);
}
