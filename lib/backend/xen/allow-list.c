/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What a caller other than root may put in a Xen guest. */

#include "lib/backend/xen/members.h"
#include "lib/domain/confinement.h"

/* Any other driver or format, a CD-ROM and a display each bring a QEMU, which libxl runs as root. */
/* clang-format off */
static const ElementRule devices[] = {
    {"disk", .attributes = "type=file device=disk", CONTENT_IMAGE, .repeats = true,
     RULES({"driver", .attributes = "name=phy type=raw"},
           {"source", .attributes = "file=*"},
           {"target", .attributes = "dev bus=xen"},
           {.names = "readonly"})},
    {"interface", .attributes = "type=network", .required = "type", .repeats = true,
     RULES({"source", .attributes = "network"}, {"mac", .attributes = "address"})},
    {"controller", .attributes = "type=xenbus index"},
    {"console", .attributes = "type=pty", RULES({"target", .attributes = "type=xen port"})},
    {"input", .attributes = "type=mouse|keyboard bus=xen", .repeats = true},
    {"memballoon", .attributes = "model=xen"},
    {0},
};

static const ElementRemedy remedies[] = {
    {"graphics", "remove it, and use <console type='pty'>"},
    {"script", "remove it, as Xen would run that program as root"},
    {0},
};

static const AllowList list = {.remedies = remedies, .domain = {"domain", .attributes = "type=xen id", RULES(
    {"name", .content = CONTENT_WORD},
    {"uuid|title|description", .content = CONTENT_TEXT},
    {"metadata", .content = CONTENT_OPAQUE},
    {"memory|currentMemory", .attributes = "unit", CONTENT_WORD},
    {"vcpu", .attributes = "placement=static current", CONTENT_WORD},
    {"os", RULES({"type", .attributes = "arch machine", CONTENT_WORD},
                 {"kernel|initrd", .content = CONTENT_TENANT_FILE},
                 {"cmdline", .content = CONTENT_TEXT})},
    {"clock", .attributes = "offset=utc|localtime adjustment=reset"},
    {"on_poweroff|on_reboot|on_crash", .content = CONTENT_ON_EVENT},
    {"devices", .children = devices})}};
/* clang-format on */

int xen_check_confined(const Domain *domain, const Target *target, Error *error) {
    Tenancy check = {&list, domain, target, .error = error};

    tenancy_check_domain(&check);
    if (domain->xpti == SUPPORT_NO)
        forbid(&check, domain->xen_element,
               "xpti=\"off\" is only for root, as XPTI guards Xen from the guest; remove it");
    return tenancy_result(&check);
}
