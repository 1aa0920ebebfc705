/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/runtime-files.h"
#include "lib/backend/table.h"
#include "lib/base/file.h"
#include "tests/unit/test-domain.h"

/* In the shape of SevInfo in QEMU's qapi/misc-target.json. */
#define SEV_INFO(enabled, rest) \
    "{\"return\": {\"enabled\": " enabled ", \"state\": \"launch-secret\", " rest "}}"

static int reply_with(void *text, _unused_ const char *command, char **ret_reply) {
    *ret_reply = strdup(text);
    return 0;
}

static bool confirms(const Target *target, Choice choice, bool debug, const char *reply) {
    Inquiry inquiry = {target, reply_with, (char *)reply, .choice = choice, .debug = debug};

    require(target_hypervisor(target)->confirm(&inquiry) == 0);
    free(inquiry.answer);
    return inquiry.confirmed;
}

static void test_only_the_promised_protection_is_confirmed(_unused_ void **state) {
    static const struct {
        const char *reply;
        Variant variant;
        bool debug;
    } cases[] = {
        {SEV_INFO("true", "\"sev-type\": \"sev\", \"policy\": 11, \"handle\": 1"), VARIANT_SEV, false},
        {SEV_INFO("true", "\"sev-type\": \"sev\", \"policy\": 15, \"handle\": 1"), VARIANT_ES, false},
        {SEV_INFO("true", "\"policy\": 4, \"handle\": 1"), VARIANT_ES, true}, /* before QEMU 9.1 */
        {SEV_INFO("true", "\"sev-type\": \"sev-snp\", \"snp-policy\": 196608"), VARIANT_SNP, false},
        {SEV_INFO("true", "\"sev-type\": \"sev-snp\", \"snp-policy\": 720896"), VARIANT_SNP, true},
        {SEV_INFO("false", "\"sev-type\": \"sev\", \"policy\": 1, \"handle\": 0"), VARIANT_NONE, false},
        {SEV_INFO("true", "\"sev-type\": \"sev-snp\""), VARIANT_NONE, false},
        {"{\"error\": {\"class\": \"GenericError\"}}", VARIANT_NONE, false},
        {"", VARIANT_NONE, false},
    };
    Target target = example_target("bare-metal");

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        for (Variant variant = VARIANT_SEV; variant < _VARIANT_MAX; variant++)
            for (int debug = 0; debug <= 1; debug++)
                assert_int_equal(
                    confirms(&target, (Choice){MECHANISM_VIRTUALIZATION, variant}, debug, cases[i].reply),
                    variant == cases[i].variant && debug == cases[i].debug);
}

static void test_ranges_are_read_back_as_written(_unused_ void **state) {
    char directory[] = "/tmp/nsev-test.XXXXXX";
    _cleanup_(error_done) Error error = {0};
    Target target = example_target("nested-snp");
    Core core = {.target = &target, .options.runtime_dir = mkdtemp(directory)};
    _cleanup_free_ char *guests = text_format("%s/guests", directory);
    RangeSet written = {.count = RANGES_MAX}, read = {0};
    const Uuid uuid = {"0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9"};
    HexText stamp;

    for (uint64_t i = 0; i < RANGES_MAX; i++)
        written.items[i] = (Range){4096 + i * 100000000, 2 + i};

    require(directory_ensure(guests) >= 0);
    require(range_file_write(&core, &uuid, &written, &(HexText){"5eed"}, &error) == 0);
    range_file_read(&core, &uuid, &read, &stamp);
    require(range_file_remove(&core, &uuid, &error) == 0 && rmdir(guests) == 0 && rmdir(directory) == 0);
    assert_memory_equal(&read, &written, sizeof(RangeSet));
    assert_string_equal(stamp.text, "5eed");
    assert_false(range_file_parse("", &read));
}

/* nsevd relies on this to tell what a running guest has. */
static void test_each_back_end_reads_its_own_rendering_back(_unused_ void **state) {
    _cleanup_free_ char *xml = assemble((Pieces){.request = "l1='trusted'/>", .os = "<kernel>/k</kernel>"});

    for (size_t n = 0; n < N_TARGETS; n++) {
        Target target = nth_target(n);

        FOREACH_CHOICE (choice) {
            if (!host_offers(&target.host, *choice))
                continue;

            _cleanup_(rendering_done) Rendering rendering = render_fit(xml, &target, *choice);
            _cleanup_(domain_freep) Domain *rendered = parse_plain(rendering.xml);
            assert_true(choice_equal(domain_choice_in_effect(rendered, &target), *choice));
        }
    }
}

/* A hypervisor that is nothing like QEMU: all its guests share L1's key, and it runs only paravirtualized
 * ones. */

static int toy_check(const Domain *domain, _unused_ const Target *target, Compatibility *ret) {
    if (!streq_ptr(xml_text(xml_find(domain->root, "os/type")), "linux"))
        findings_add(&ret->findings, CHOICES_ALL, true, "not paravirtualized");
    return 0;
}

static int toy_render(Domain *domain, _unused_ const Target *target, _unused_ Choice choice, Rendering *ret) {
    xml_set_attribute(domain->root, "type", "toy");
    return xml_format(domain->doc, &ret->xml);
}

static Choice toy_read_choice(_unused_ const Domain *domain) {
    return (Choice){MECHANISM_PASSTHROUGH, VARIANT_SEV};
}

static void admit_on_toy(const char *os_type, Admission *ret) {
    static const Hypervisor hypervisor = {
        .encrypts = true, .check = toy_check, .render = toy_render, .read_choice = toy_read_choice};
    static const Backend toy = {"toy", &hypervisor, .passthrough = true};
    _cleanup_free_ char *xml =
        text_format("<domain><name>guest</name><memory unit='MiB'>128</memory><os><type>%s</type></os>"
                    "<metadata><guest xmlns='urn:nsev:guest:1' l1='trusted'/></metadata></domain>",
                    os_type);
    _cleanup_(domain_freep) Domain *domain = parse_as(NULL, xml);
    _cleanup_(policy_done) Policy policy = {0};
    _cleanup_(error_done) Error error = {0};
    Target target = {.settings = default_settings};

    require(host_facts_parse(
                (const Backend *const[]){backends[0], &toy, NULL}, "test",
                "{\"format\": 1, \"stack\": \"toy\", \"nested\": true, \"l1\": {\"variant\": \"sev\"}, "
                "\"passthrough\": {\"memory_mib\": 1024}}",
                &target.host, &error) == 0);
    require(policy_parse("test", "{\"format\": 1, \"rules\": [{}]}", &policy, &error) == 0);
    require(admission_run(&policy, &target, domain, ret) == 0);
}

static void test_another_hypervisor_needs_only_a_row(_unused_ void **state) {
    _cleanup_(admission_done) Admission admitted = {0}, refused = {0};

    admit_on_toy("linux", &admitted);
    assert_int_equal(admitted.verdict.refusal, 0);
    assert_int_equal(admitted.verdict.protection.choice.mechanism, MECHANISM_PASSTHROUGH);
    assert_non_null(strstr(admitted.rendering.xml, "<domain type=\"toy\""));
    assert_null(strstr(admitted.rendering.xml, "qemu"));

    admit_on_toy("hvm", &refused);
    assert_int_not_equal(refused.verdict.refusal, 0);
    assert_true(string_list_contains(&refused.verdict.reasons, "not paravirtualized"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_the_promised_protection_is_confirmed),
        cmocka_unit_test(test_ranges_are_read_back_as_written),
        cmocka_unit_test(test_each_back_end_reads_its_own_rendering_back),
        cmocka_unit_test(test_another_hypervisor_needs_only_a_row),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
