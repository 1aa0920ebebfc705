/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* An L1 that is this project's Xen. Its guests are paravirtualized, and all have its key. */

#include "lib/backend/xen/members.h"

#include "lib/base/paths.h"

static const LibvirtDriver libxl_driver = {
    .name = "libxl",
    .uri = "xen:///system",
    .socket_uri = "xen+unix:///",
    .definitions_dir = XEN_DEFINITIONS_DIR,
    .daemon = "virtxend",
    .domain_type = "xen",
    .machine = "xenpv",
    .hides_starts = true,
    .reboots_anew = true,
};

/* Nothing in the XML turns encryption on or off, so there is only the record to write. */
static int render(Domain *domain, const Target *target, Choice choice, Rendering *ret) {
    rendering_note_choice(domain, target, choice, ret);
    return xml_format(domain->doc, &ret->xml);
}

static Choice read_choice(const Domain *domain, const Target *target) {
    Variant variant = target->host.l1_variant;

    return domain_is_paravirtual(domain) && variant != VARIANT_NONE ? (Choice){MECHANISM_PASSTHROUGH, variant}
                                                                    : (Choice){0};
}

#define XEN_MEMBERS                                                                                     \
    .driver = &libxl_driver, .check = xen_check, .check_live_devices = xen_check_live_devices,          \
    .check_confined = xen_check_confined, .render = render, .unrender = rendering_remove_request,       \
    .read_choice = read_choice, .confirm = xen_confirm, .observe = xen_observe, .has_run = xen_has_run, \
    .holds_terminal = xen_holds_terminal

/* Any Xen with our patches, which need not be encrypted. */
static const Hypervisor unencrypted = {XEN_MEMBERS, .unconfirmed_evidence = "rehearsed"};
static const Backend rehearsal = {.name = "rehearsal", .hypervisor = &unencrypted};

static const Hypervisor encrypted = {XEN_MEMBERS, .encrypts = true, .unconfirmed_evidence = "planned",
                                     .find_own_variant = xen_find_own_variant, .probe = xen_probe};

const Backend xen_backend = {
    .name = "xen",
    .hypervisor = &encrypted,
    .rehearsal = &rehearsal,
    .markers = {{"/sys/devices/system/xen_cpu", "the physical CPUs that Xen shows its dom0"}},
    .passthrough = true,
    .paravirtual = true,
};
