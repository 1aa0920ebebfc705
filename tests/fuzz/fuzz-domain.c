/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The XML reader, fitness, rendering and its reverse, and confinement. */

#include "lib/backend/qemu/qemu.h"
#include "lib/base/input.h"
#include "tests/fuzz/fuzz.h"

static Domain *parse(const char *text) {
    _cleanup_(error_done) Error error = {0};
    Domain *domain = NULL;

    return accepted(domain_parse_request(FUZZ_SOURCE, text, NULL, &domain, &error), &error) ? domain : NULL;
}

static bool is_fit(const Domain *domain, const Target *target, Choice choice) {
    _cleanup_(compatibility_done) Compatibility found = {0};

    ensure(domain_check_compat(domain, target, &found) == 0);
    return findings_problems(&found.findings, choice)->count == 0;
}

static bool is_confined(const Domain *domain, const Target *target) {
    _cleanup_(error_done) Error error = {0};

    return accepted(domain_check_confined(domain, target, &error), &error);
}

static void check_unrendering(const char *xml) {
    _cleanup_(domain_freep) Domain *domain = parse(xml), *plain = NULL;
    _cleanup_(string_list_done) StringList changes = {0};
    _cleanup_(error_done) Error error = {0};
    _cleanup_free_ char *unrendered = NULL;

    ensure(domain && domain_unrender(domain, &unrendered, &changes) == 0);
    /* A forged record may put back a value that does not parse. */
    if (accepted(domain_parse(FUZZ_SOURCE, unrendered, &plain, &error), &error))
        ensure(!plain->managed);
}

static void check_rendering(const char *text, const Target *target, Choice choice) {
    _cleanup_(rendering_done) Rendering first = {0}, second = {0};
    _cleanup_(domain_freep) Domain *domain = parse(text);

    ensure(domain);
    const LaunchSecurity *owner = &domain->owner_security;
    bool confined = is_confined(domain, target),
         debug = sev_policy_allows_debug(owner->variant, owner->policy);
    Choice before = qemu_read_choice(domain, NULL);

    /* What `prepare` relies on: XML that rendering leaves alone runs the choice already. */
    ensure(domain_render(domain, target, choice, &first) == 0);
    ensure(first.changes.count > 0 || choice_equal(before, choice));

    _cleanup_(domain_freep) Domain *rendered = parse(first.xml);
    ensure(rendered);
    ensure(choice_equal(qemu_read_choice(rendered, NULL), choice));
    ensure(!target_encrypts(target) ||
           sev_policy_allows_debug(rendered->security.variant, rendered->security.policy) == debug);
    ensure(rendered->size.memory_mib == domain->size.memory_mib &&
           rendered->size.vcpus == domain->size.vcpus);
    /* An L1 is given just the ASIDs that it is charged. */
    ensure(qemu_arguments_grant(rendered->root).asids == domain->l1.grant.asids);
    ensure(is_fit(rendered, target, choice));
    ensure(!confined || is_confined(rendered, target));

    ensure(domain_render(rendered, target, choice, &second) == 0);
    ensure(!rendering_differs(&second));
    check_unrendering(first.xml);
}

static void check_target(const char *text, const Domain *domain, const Target *target) {
    _cleanup_(compatibility_done) Compatibility found = {0};
    Choice owners = {MECHANISM_VIRTUALIZATION, domain->owner_security.variant};

    ensure(domain_check_compat(domain, target, &found) == 0);
    FOREACH_CHOICE (choice)
        if (host_offers(&target->host, *choice) && findings_problems(&found.findings, *choice)->count == 0 &&
            (owners.variant == VARIANT_NONE || choice_equal(*choice, owners)))
            check_rendering(text, target, *choice);
}

extern const Backend upstream_backend, nsev_backend, kyutech_backend;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const HostFacts hosts[] = {
        {&upstream_backend, .cbitpos = 51, .virtualization.variants = {false, true, true, true}},
        {&kyutech_backend, .cbitpos = 51, .virtualization.variants[VARIANT_SNP] = true},
        {&nsev_backend, .cbitpos = 51, .l1_variant = VARIANT_SNP,
         .virtualization.variants[VARIANT_SNP] = true, .passthrough.present = true,
         .qemu = {.version = VERSION_OF(10, 0),
                  .features = {[QEMU_SPICE] = SUPPORT_NO, [QEMU_QXL] = SUPPORT_NO}}},
    };
    _cleanup_(string_list_done) StringList problems = {0};
    _cleanup_(error_done) Error error = {0};
    _cleanup_free_ char *text = NULL;

    if (!accepted(input_decode(FUZZ_SOURCE, (const char *)data, size, &text, &error), &error))
        return 0;

    _cleanup_(domain_freep) Domain *domain = parse(text);
    if (!domain)
        return 0;

    Target target = {.settings = default_settings};
    for (size_t i = 0; i < ELEMENTSOF(hosts); i++) {
        target.host = hosts[i];
        check_target(text, domain, &target);
        /* The policy admits an L1 on no other stack. */
        if (domain->l1.node)
            break;
    }
    target.rehearse = true;
    check_target(text, domain, &target);

    /* These take unfit XML too. */
    is_confined(domain, &target);
    ensure(domain_check_live_devices(domain, &target, all_choices[0], &problems) == 0);
    check_unrendering(text);
    return 0;
}
