/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/backend/qemu/qemu.h"
#include "tests/unit/testing.h"

/* The pieces of a small domain. <os> is on line 3, the devices on line 4, and the extra elements on line 5.
 */
typedef struct Pieces {
    const char *request; /* what follows the namespace in <nsev:guest, to its end; NULL for no such element */
    const char *os;
    const char *devices;
    const char *extra;
} Pieces;

static inline const char *or_empty(const char *text) {
    return text ? text : "";
}

static inline char *assemble(Pieces pieces) {
    char *xml = text_format(
        "<domain type='kvm' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'><name>guest</name>\n"
        "<uuid>0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9</uuid>%s%s%s<memory unit='MiB'>128</memory>\n"
        "<os><type arch='x86_64' machine='q35'>hvm</type>%s</os>\n"
        "<devices>%s</devices>\n"
        "%s</domain>",
        pieces.request ? "<metadata><nsev:guest xmlns:nsev='urn:nsev:guest:1' " : "",
        or_empty(pieces.request), pieces.request ? "</metadata>" : "", or_empty(pieces.os),
        or_empty(pieces.devices), or_empty(pieces.extra));

    require(xml);
    return xml;
}

static inline Domain *parse_as(const char *tenant, const char *xml) {
    _cleanup_(error_done) Error error = {0};
    RequestOptions options = {.values[REQUEST_TENANT] = tenant};
    Domain *domain = NULL;

    if (domain_parse_request("test", xml, &options, &domain, &error) != 0)
        fail_msg("%s in %s", error.reasons.count > 0 ? error.reasons.items[0] : "fault", xml);
    require(domain);
    return domain;
}

static inline Domain *parse_plain(const char *xml) {
    _cleanup_(error_done) Error error = {0};
    Domain *domain = NULL;

    require(domain_parse("test", xml, &domain, &error) == 0 && domain);
    return domain;
}

static inline Rendering render_fit(const char *xml, const Target *target, Choice choice) {
    _cleanup_(domain_freep) Domain *domain = parse_as(NULL, xml);
    _cleanup_(compatibility_done) Compatibility found = {0};
    Rendering rendering = {0};

    require(domain_check_compat(domain, target, &found) == 0);
    FOREACH_STRING (problem, findings_problems(&found.findings, choice))
        fail_msg("%s", *problem);
    require(domain_render(domain, target, choice, &rendering) == 0);
    return rendering;
}

static inline char *replace_first(const char *text, const char *old, const char *new) {
    const char *at = strstr(text, old);

    require(at);
    return text_format("%.*s%s%s", (int)(at - text), text, new, at + strlen(old));
}

/* Every way of rendering: each stack, a rehearsal, SNP firmware in flash, and a libvirt that lacks SNP. */
#define N_TARGETS 8

static inline Target nth_target(size_t n) {
    static const char *const hosts[N_TARGETS] = {"nested-snp", "bare-metal", "bare-metal", "bare-metal",
                                                 "nested-sev", "nested-es",  "nested-snp", "kyutech-snp"};
    Target target = example_target(hosts[n]);

    target.rehearse = n == 0;
    target.settings.snp_firmware_in_flash = n == 1;
    target.host.libvirt_version = n == 2 ? 9000000 : 0;
    return target;
}
