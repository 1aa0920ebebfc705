/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Which firmware a guest gets. */

#include "lib/backend/qemu/render/defaults.h"
#include "lib/backend/qemu/render/render-step.h"
#include "lib/domain/metadata.h"

static const char *wanted_firmware(const Render *render) {
    const Settings *settings = &render->target->settings;
    bool encrypts = target_encrypts(render->target);

    if (render->choice.mechanism == MECHANISM_PASSTHROUGH)
        return encrypts ? settings->passthrough_firmware : NULL;
    return render->measured && encrypts ? settings->measured_firmware : settings->firmware;
}

/*
 * Distributions describe no firmware for libvirt to pick for ES, SNP or kernel hashes, so nsev picks. An
 * owner who asked for a variable store or for firmware features keeps libvirt's selection.
 */
static bool owner_chose_firmware(const Render *render, xmlNode *os, xmlNode *loader) {
    if (xml_text(loader))
        return !domain_rendered(render->domain, "loader", loader);
    if (!xml_attribute(os, "firmware") || render->choice.variant == VARIANT_SNP)
        return false;
    return xml_find(os, "nvram") ||
           (render->choice.variant == VARIANT_SEV && (!render->measured || xml_find(os, "firmware")));
}

/* If the firmware that libvirt selected cannot boot this guest, goes back to a bare firmware='efi'. */
static void undo_selection(Render *render, xmlNode *os) {
    bool secure = selection_has_secure_boot(render->domain);
    const char *store = xml_text(xml_find(os, "nvram"));

    if (!firmware_is_libvirts_selection(render->domain) ||
        !(render->measured || render->choice.variant == VARIANT_SNP ||
          (secure && render->choice.variant == VARIANT_ES)))
        return;

    changed(render, "removed the <loader> and <nvram> that libvirt had selected");
    if (secure) {
        string_list_say(&render->out->warnings, "the guest loses Secure Boot, which its new firmware lacks");
        xml_remove_and_prune(xml_find(render->root, "features/smm"));
    }
    if (store)
        string_list_say(&render->out->warnings,
                        "the boot entries in %.200s go unused, so the disk must have EFI/BOOT/BOOTX64.EFI",
                        store);
    xml_remove(xml_find(os, "loader"));
    xml_remove(xml_find(os, "nvram"));
    xml_remove(xml_find(os, "firmware"));
}

/*
 * virt-install adds a TPM to every UEFI guest. Finding one, shim's fallback resets the machine once it has
 * written the boot entries, and without a variable store it would have to write them at every boot.
 */
static void remove_default_tpm(Render *render) {
    xmlNode *tpm = xml_find(render->root, "devices/tpm");

    if (domain_boots_kernel(render->domain) || !tpm_is_default(render->domain, tpm))
        return;
    changed(render, "removed the default <tpm>, with which shim would reset the guest at every boot");
    string_list_say(&render->out->warnings,
                    "the guest has no TPM; add it again if its disk boots without shim's fallback");
    rendered_note(render->guest, "tpm", "none", DEFAULT_TPM_MODEL);
    xml_remove(tpm);
}

/* QEMU writes to none of these, but libvirt's AppArmor helper would ask to, and then refuse a system path. */
static void mark_read_only(Render *render, xmlNode *os, xmlNode *loader) {
    if (!xml_text(loader) || xml_attribute(loader, "readonly") ||
        (xml_attribute_is(loader, "type", "pflash") && !xml_attribute_is(loader, "stateless", "yes") &&
         !xml_find(os, "nvram")))
        return;
    xml_set_attribute(loader, "readonly", "yes");
    if (!domain_rendered(render->domain, "loader", loader))
        rendered_note(render->guest, "read-only", xml_text(loader), NULL);
    render->out->metadata_changed = true;
}

void render_firmware(Render *render) {
    xmlNode *os = xml_find(render->root, "os");
    const char *wanted = wanted_firmware(render);
    bool flash = render->target->settings.snp_firmware_in_flash &&
                 choice_equal(render->choice, (Choice){MECHANISM_VIRTUALIZATION, VARIANT_SNP});

    undo_selection(render, os);

    xmlNode *loader = xml_find(os, "loader");
    mark_read_only(render, os, loader);
    if (owner_chose_firmware(render, os, loader))
        return;
    if (streq_ptr(xml_text(loader), wanted) && xml_attribute_is(loader, "type", "pflash") == flash)
        return;

    render->out->firmware_changed = true;
    if (xml_attribute(os, "firmware")) {
        string_list_say(
            &render->out->warnings,
            "firmware='efi' becomes a plain OVMF image, so UEFI variables last only until power-off");
        rendered_note(render->guest, "firmware-selection", "none", xml_attribute(os, "firmware"));
        xml_unset_attribute(os, "firmware");
        xml_remove(xml_find(os, "firmware"));
        remove_default_tpm(render);
    } else if (!loader && wanted && !domain_boots_kernel(render->domain)) {
        string_list_say(&render->out->warnings,
                        "the guest named no firmware and gets OVMF, so its disk must boot under UEFI");
    }

    xml_remove(loader);
    if (!wanted) {
        changed(render, "removed the <loader> that nsev had chosen for virtualization");
        rendered_forget(render->guest, "loader");
        return;
    }
    changed(render, "set <loader> to %s", wanted);
    rendered_note(render->guest, "loader", wanted, NULL);
    loader = xml_ensure(os, "loader", WORDS("type"));
    xml_set_attribute(loader, "readonly", "yes");
    if (flash)
        xml_set_attribute(loader, "stateless", "yes");
    xml_set_attribute(loader, "type", flash ? "pflash" : "rom");
    xml_set_text(loader, wanted);
}
