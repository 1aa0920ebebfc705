/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* nsevd judges XML on its event loop, for any user, so no shape of XML may take more than linear time. */

#include <stdio.h>

#include "lib/backend/qemu/check/confinement.h"
#include "lib/backend/qemu/render/render.h"
#include "lib/base/clock.h"
#include "policy/admission.h"
#include "tests/unit/test-domain.h"

#define SMALL_SIZE (32 * (size_t)1024)
#define GROWTH 8
/* Well between linear and quadratic growth. */
#define SLOWDOWN_MAX 24
#define NOISE_USEC 20000
#define ATTEMPTS 3

#define TRUSTED "l1='trusted'/>"
#define KERNEL "<kernel>/k</kernel>"
#define QEMU_ARGUMENTS "<qemu:commandline>{<qemu:arg value='-b'/>}</qemu:commandline>"

/* Each {part} is repeated. */
static const Pieces shapes[] = {
    {TRUSTED, .devices = "{<graphics/>}"},
    {TRUSTED, KERNEL, .devices = "{<input/>}<graphics type='spice' autoport='yes'/>"},
    {TRUSTED, KERNEL,
     .devices = "<graphics type='spice' autoport='yes'>{<image/>}</graphics>{<redirdev type='spicevmc'/>}"},
    {TRUSTED, KERNEL, .devices = "{<input/>}{<video/>}"},
    {TRUSTED, KERNEL, .devices = "{<disk><target dev='hda' bus='ide'/></disk>}"},
    {TRUSTED, KERNEL, .extra = "{<devices><interface/></devices>}"},
    {TRUSTED, KERNEL, .devices = "{<hostdev type='pci'/>}"},
    {.request = ">{<a/>}</nsev:guest>"},
    {"><nsev:rendered>{<a/>}</nsev:rendered></nsev:guest>", .extra = QEMU_ARGUMENTS},
    {"><nsev:rendered><nsev:change what='qemu-arguments' value='{a }-b -b'/></nsev:rendered></nsev:guest>",
     .extra = QEMU_ARGUMENTS},
    {"><nsev:rendered><nsev:change what='windows' value='{a }'/></nsev:rendered><nsev:nested asids='1'/></nsev:guest>",
     .os = KERNEL "<cmdline>{a }{a }</cmdline>"},
    {.request = "/>{<a/>}{<b xmlns='urn:nsev:1'/>}"},
    {"/>", .extra = "<metadata xmlns:n='urn:{nse}'>{<n:guest/>}</metadata>"},
    {"/>", .extra = "<launchSecurity type='sev-snp'>{<a/>}{<hostData/>}</launchSecurity>"},
    {"/>", .extra = "<description>{a<!---->&amp;<![CDATA[b]]>}</description>"},
};

static char *expand(const char *shape, size_t size) {
    char *text = NULL;
    size_t total;
    FILE *out = open_memstream(&text, &total);

    require(out);
    for (size_t length; *shape; shape += length) {
        length = *shape == '{' ? strcspn(shape, "}") + 1 : strcspn(shape, "{");
        if (*shape != '{')
            fwrite(shape, 1, length, out);
        for (size_t written = 0; *shape == '{' && written < size / 2; written += length - 2)
            fwrite(shape + 1, 1, length - 2, out);
    }
    require(fclose(out) == 0);
    return text;
}

static void judge(const char *xml, const Policy *policy, const Target *target) {
    _cleanup_(domain_freep) Domain *domain = NULL, *plain = parse_plain(xml);
    _cleanup_(string_list_done) StringList lines = {0};
    _cleanup_(compatibility_done) Compatibility compatibility = {0};
    _cleanup_(admission_done) Admission admission = {0};
    _cleanup_(error_done) Error error = {0};
    _cleanup_free_ char *unrendered = NULL;

    require(domain_check_live_devices(plain, target, all_choices[0], &lines) == 0);
    require(domain_unrender(plain, &unrendered, &lines) == 0);
    if (domain_parse_request("test", xml, NULL, &domain, &error) != 0)
        return;
    require(domain_check_confined(domain, target, &error) >= 0);
    require(target_hypervisor(target)->check(domain, target, &compatibility) == 0);
    require(admission_decide(policy, target, &(Usage){0}, domain, &compatibility, ADMIT_DEFINITION,
                             &admission) == 0);
}

static uint64_t cpu_usec_for(Pieces shape, size_t size, const Policy *policy, const Target *target) {
    _cleanup_free_ char *q35 = assemble(shape), *pc = replace_first(q35, "q35", "pc"),
                        *xml = expand(pc, size);
    uint64_t start = clock_usec(CLOCK_PROCESS_CPUTIME_ID);

    judge(xml, policy, target);
    return clock_usec(CLOCK_PROCESS_CPUTIME_ID) - start;
}

static void test_time_grows_no_faster_than_the_xml(_unused_ void **state) {
    _cleanup_(policy_done) Policy policy = {0};
    _cleanup_(error_done) Error error = {0};
    Target target = example_target("nested-snp");
    size_t n_slow = 0;

    require(policy_parse("test", default_policy_text, &policy, &error) == 0);
    target.host.qemu.features[QEMU_SPICE] = SUPPORT_NO;
    for (size_t i = 0; i < ELEMENTSOF(shapes); i++) {
        uint64_t small = cpu_usec_for(shapes[i], SMALL_SIZE, &policy, &target);
        uint64_t limit = small * SLOWDOWN_MAX + NOISE_USEC, large = UINT64_MAX;

        /* A busy machine can slow one run down, but hardly each of them. */
        for (int attempt = 0; attempt < ATTEMPTS && large > limit; attempt++)
            large = cpu_usec_for(shapes[i], SMALL_SIZE * GROWTH, &policy, &target);
        print_message("shape %zu: %ju us, then %ju us\n", i, (uintmax_t)small, (uintmax_t)large);
        n_slow += large > limit;
    }
    assert_int_equal(n_slow, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_time_grows_no_faster_than_the_xml),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
