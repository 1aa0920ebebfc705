/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/qemu.h"

#include "lib/sev/guest-policy.h"

const LibvirtDriver qemu_driver = {
    .name = "qemu",
    .uri = "qemu:///system",
    .socket_uri = "qemu+unix:///",
    .definitions_dir = QEMU_DEFINITIONS_DIR,
    .daemon = "virtqemud",
    .domain_type = "kvm",
    .machine = "q35",
    .has_qemu_monitor = true,
    .has_snapshots = true,
};

Choice qemu_read_choice(const Domain *domain, _unused_ const Target *target) {
    if (domain->security.variant != VARIANT_NONE)
        return (Choice){MECHANISM_VIRTUALIZATION, domain->security.variant};
    return qemu_arguments_choice(domain->root);
}

static int query(Inquiry *inquiry, const char *command, json_t **ret) {
    _cleanup_json_ json_t *question = json_pack("{s:s}", "execute", command);
    _cleanup_free_ char *reply = NULL;

    return qemu_ask(inquiry, question, &reply, ret);
}

int qemu_has_run(Inquiry *inquiry) {
    _cleanup_json_ json_t *answer = NULL;

    int r = query(inquiry, "query-status", &answer);
    inquiry->yes = !member_is(answer, "status", "prelaunch");
    return r;
}

int qemu_holds_terminal(Inquiry *inquiry) {
    _cleanup_json_ json_t *answer = NULL;

    int r = query(inquiry, "query-chardev", &answer);
    FOREACH_ELEMENT (chardev, answer)
        inquiry->yes |= streq_ptr(startswith(member_text(chardev, "filename"), "pty:"), inquiry->terminal);
    return r;
}

static ShortText format_range(uint64_t base, uint64_t size) {
    return short_text("  qom-type = \"sev-address-range\"\n  base = \"0x%" PRIx64 "\"\n  size = \"0x%" PRIx64
                      "\"\n",
                      base, size);
}

/* At a reset, QEMU 11 would launch an ES or SNP guest again unseen by any hook, and briefly with a second
 * ASID. */
static int confirm(Inquiry *inquiry) {
    static const char exit_at_reset[] =
        "{\"execute\": \"set-action\", \"arguments\": {\"reboot\": \"shutdown\"}}";
    Variant variant = inquiry->choice.variant;
    bool shares_key = inquiry->choice.mechanism == MECHANISM_PASSTHROUGH;
    _cleanup_json_ json_t *question = qemu_protection_question(shares_key), *answer = NULL;
    _cleanup_free_ char *ignored = NULL;
    uint64_t policy;

    int r = variant >= VARIANT_ES ? inquiry->monitor(inquiry->guest, exit_at_reset, &ignored) : 0;
    if (r == 0)
        r = qemu_ask(inquiry, question, &inquiry->answer, &answer);
    inquiry->confirmed = shares_key ? streq_ptr(json_string_value(answer), variant_names[variant])
                                    : qemu_read_sev_info(answer, &policy) == variant &&
                                          sev_policy_allows_debug(variant, policy) == inquiry->debug;
    return r;
}

const QemuHypervisor kvm_hypervisor = {
    {QEMU_MEMBERS, .encrypts = true, .unconfirmed_evidence = "planned", .probe = kvm_probe,
     .format_range = format_range, .confirm = confirm},
    .domain_type = "kvm",
    .domain_type_reason = "SEV needs KVM",
    .add_arguments = kvm_add_arguments,
    .arguments_verb = "set up",
};
