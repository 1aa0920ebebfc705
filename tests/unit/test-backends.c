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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_the_promised_protection_is_confirmed),
        cmocka_unit_test(test_ranges_are_read_back_as_written),
        cmocka_unit_test(test_each_back_end_reads_its_own_rendering_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
