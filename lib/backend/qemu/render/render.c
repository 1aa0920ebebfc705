/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/render/render.h"

#include "lib/backend/qemu/render/arguments.h"
#include "lib/backend/qemu/render/render-step.h"
#include "lib/domain/additions.h"
#include "lib/domain/metadata.h"

static void render_type(Render *render) {
    const QemuHypervisor *hypervisor = target_qemu(render->target);
    const char *type = hypervisor->domain_type;
    xmlNode *cpu = xml_find(render->root, "cpu");

    if (!xml_attribute_is(render->root, "type", type)) {
        changed(render, "set <domain type='%s'>, as %s", type, hypervisor->domain_type_reason);
        rendered_note(render->guest, "type", type, xml_attribute(render->root, "type"));
        xml_set_attribute(render->root, "type", type);
    }
    if (!hypervisor->common.encrypts && xml_attribute_is(cpu, "mode", "host-passthrough")) {
        changed(render, "set <cpu mode='maximum'>, as software emulation cannot pass the host's CPU through");
        rendered_note(render->guest, "cpu-mode", "maximum", "host-passthrough");
        xml_set_attribute(cpu, "mode", "maximum");
        xml_remove(xml_find(cpu, "cache"));
    }
}

static void render_emulator(Render *render) {
    xmlNode *emulator = xml_find(render->root, "devices/emulator");
    const char *current = xml_text(emulator), *wanted = target_nested_emulator(render->target);
    bool ours = domain_rendered(render->domain, "emulator", emulator);

    if (!target_backend(render->target)->own_emulator &&
        !(render->domain->l1.node && target_encrypts(render->target))) {
        if (ours) {
            changed(render, "removed the <emulator> that nsev had chosen for another host");
            rendered_forget(render->guest, "emulator");
            xml_remove(emulator);
        }
    } else if (!streq_ptr(current, wanted) && (!current || ours || emulator_is_distributions(current))) {
        changed(render, "set <emulator> to %s, the QEMU with nested SEV", wanted);
        rendered_note(render->guest, "emulator", wanted, current);
        xml_set_text(emulator ? emulator
                              : xml_ensure(xml_ensure(render->root, "devices", NULL), "emulator", NULL),
                     wanted);
    }
}

/* libvirt adds a balloon unless told not to. */
static void render_balloon(Render *render) {
    xmlNode *balloon = xml_find(render->root, "devices/memballoon");

    if (xml_attribute_is(balloon, "model", "none"))
        return;
    changed(render, "set <memballoon model='none'>, as a balloon cannot give encrypted memory back");
    rendered_note(render->guest, "memballoon", "none", xml_attribute(balloon, "model"));
    if (balloon) {
        xml_clear(balloon);
        while (balloon->properties)
            xmlRemoveProp(balloon->properties);
    } else {
        balloon = xml_add(xml_ensure(render->root, "devices", NULL), NULL, "memballoon", NULL);
    }
    xml_set_attribute(balloon, "model", "none");
}

/*
 * KVM pins an SEV or ES guest's memory, up to a limit that libvirt lifts only for <locked/>. A passthrough
 * guest's memory is not pinned, so without <locked/> L1 could swap it out as plain text.
 */
static void render_needs(Render *render) {
    bool passthrough = render->choice.mechanism == MECHANISM_PASSTHROUGH;
    GuestNeeds needs = {.acpi = passthrough, .rdrand = render->choice.variant != VARIANT_SEV};

    if (passthrough)
        needs.why_locked = "L0 could read what L1 swaps out";
    else if (render->choice.variant != VARIANT_SNP)
        needs.why_locked = "KVM pins an encrypted guest's memory";
    guest_needs_render(render->domain, target_encrypts(render->target) ? needs : (GuestNeeds){0},
                       &render->out->changes);
}

/* libvirt hands SNP's fields on as they are, and QEMU takes no white space in them but line feeds. */
static void unwrap_blobs(Render *render, xmlNode *security) {
    FOREACH_LAUNCH_BLOB (blob) {
        xmlNode *field = blob->property ? launch_security_field(security, blob->element) : NULL;
        const char *text = xml_text(field);

        if (!text || !text[strcspn(text, " \t\r")])
            continue;

        _cleanup_free_ char *digits = text_without(text, WHITESPACE);
        render->out->changes.failed |= !digits;
        changed(render, "removed the white space in <%s>, which QEMU would refuse", blob->element);
        xml_set_text(digits ? field : NULL, digits);
    }
}

static void render_owner_security(Render *render) {
    const LaunchSecurity *owner = &render->domain->owner_security;
    bool in_place = owner->node == render->domain->security.node;

    if (domain_has_foreign_cbitpos(render->domain, render->target)) {
        changed(render, "removed <cbitpos> %" PRIu64 ", another host's; this host's is %" PRIu64,
                owner->cbitpos, render->target->host.cbitpos);
        rendered_note(render->guest, "cbitpos", "none", xml_text(owner->cbitpos_node));
        xml_remove(owner->cbitpos_node);
    }
    if (owner->variant == VARIANT_SNP && !owner->policy_node) {
        changed(render, "gave <launchSecurity> the usual <policy>, as libvirt needs one");
        launch_security_add_policy(owner->node, owner);
    }
    if (target_uses_launch_security(render->target, render->choice))
        unwrap_blobs(render, owner->node);
    if (render->measured && !owner->kernel_hashes) {
        changed(render, "set <launchSecurity kernelHashes='yes'>, as attestation needs a measured kernel");
        rendered_note(render->guest, "kernel-hashes", "yes", NULL);
        xml_set_attribute(owner->node, "kernelHashes", "yes");
    }

    rendered_forget(render->guest, "launch-security");
    if (in_place) {
        xml_remove(rendered_set_aside(render->guest));
    } else if (render->domain->security.node) {
        changed(render, "removed the <launchSecurity> that nsev had added");
        xml_remove(render->domain->security.node);
    }

    if (in_place == target_uses_launch_security(render->target, render->choice))
        return;
    if (in_place) {
        changed(render, "set <launchSecurity> aside in the metadata, as libvirt cannot apply it here");
        xml_copy_into(rendered_ensure(render->guest), render->guest->ns, RENDERED_SET_ASIDE, owner->node);
    } else {
        changed(render, "put back the <launchSecurity> that nsev had set aside");
        xml_copy_into(render->root, NULL, "launchSecurity", owner->node);
    }
    xml_remove(owner->node);
}

static void render_own_security(Render *render) {
    const LaunchSecurity *current = &render->domain->security;
    LaunchSecurity wanted = launch_security_default(render->choice.variant, render->measured);
    ShortText summary = launch_security_summary(&wanted);

    if (!target_uses_launch_security(render->target, render->choice)) {
        if (current->node)
            changed(render, "removed the <launchSecurity> that nsev had added");
        rendered_forget(render->guest, "launch-security");
        xml_remove(current->node);
    } else if (!current->node || !streq(launch_security_summary(current).text, summary.text)) {
        changed(render, "set <launchSecurity> to %s", summary.text);
        rendered_note(render->guest, "launch-security", summary.text, NULL);
        xml_remove(current->node);
        launch_security_add(render->root, &wanted);
    }
}

static int render_qemu_arguments(Render *render, const StringList *wanted) {
    _cleanup_(string_list_done) StringList current = {0};
    _cleanup_free_ char *joined = string_list_join(wanted, " ");
    const char *device = target_backend(render->target)->memory_device;

    qemu_arguments_read(render->root, &current);
    if (current.failed || wanted->failed || !joined)
        return -ENOMEM;
    if (string_list_equal(&current, wanted))
        return 0;

    FOREACH_CHILD (node, render->root)
        if (qemu_element_is(node, "commandline"))
            xml_remove(node);
    if (wanted->count == 0) {
        changed(render, "removed the QEMU arguments that nsev had added");
        rendered_forget(render->guest, "qemu-arguments");
        return 0;
    }

    changed(render, "set the QEMU arguments that %s %s %s", target_qemu(render->target)->arguments_verb,
            variant_names[render->choice.variant],
            render->domain->l1.node ? "nesting" : mechanism_names[render->choice.mechanism]);
    rendered_note(render->guest, "qemu-arguments", joined, NULL);
    if (target_encrypts(render->target) && render->choice.mechanism == MECHANISM_VIRTUALIZATION &&
        !target_uses_launch_security(render->target, render->choice))
        string_list_say(
            &render->out->warnings,
            "libvirt will not know that this guest uses SEV, so cgroup_device_acl in qemu.conf must "
            "list /dev/sev%s%s, and QEMU's user needs access",
            device ? " and " : "", device ? device : "");

    xmlNode *commandline = xml_add_foreign(render->root, QEMU_NAMESPACE, "qemu", "commandline");
    if (!commandline)
        return -ENOMEM;
    FOREACH_STRING (argument, wanted)
        xml_set_attribute(xml_add(commandline, commandline->ns, "arg", NULL), "value", *argument);
    return 0;
}

int domain_render(Domain *domain, const Target *target, Choice choice, Rendering *ret) {
    Render render = {
        .domain = domain,
        .root = domain->root,
        .guest = domain->guest_element,
        .target = target,
        .choice = choice,
        .measured = choice.mechanism == MECHANISM_VIRTUALIZATION && domain_measures_kernel(domain),
        .out = ret,
    };
    _cleanup_(string_list_done) StringList arguments = {0};
    L1Request l1 = domain->l1;

    l1.grant.huge_pages &= target_encrypts(target);
    int r = choice_has_ranges(choice) ? domain_ensure_uuid(domain) : 0;
    if (r < 0)
        return r;
    /* Built first, as they are made from the owner's <launchSecurity>, which is about to move. */
    qemu_arguments_build(target, choice, domain, &arguments);

    rendering_note_choice(domain, target, choice, ret);
    render_type(&render);
    render_emulator(&render);
    render_firmware(&render);
    render_defaults(&render);
    render_balloon(&render);

    render_needs(&render);
    if (domain->owner_security.node)
        render_owner_security(&render);
    else
        render_own_security(&render);

    r = l1_render(domain, &l1, &ret->changes);
    if (r == 0)
        r = render_qemu_arguments(&render, &arguments);
    return r < 0 ? r : ret->changes.failed ? -ENOMEM : xml_format(domain->doc, &ret->xml);
}
