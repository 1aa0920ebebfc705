/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/qemu-arguments.h"
#include "tests/unit/testing.h"

/* In the shape of SevInfo in QEMU's qapi/misc-target.json. */
#define SEV_INFO(enabled, rest) \
    "{\"return\": {\"enabled\": " enabled ", \"state\": \"launch-secret\", " rest "}}"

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
                assert_int_equal(qemu_reply_confirms(&target, (Choice){MECHANISM_VIRTUALIZATION, variant},
                                                     debug, cases[i].reply),
                                 variant == cases[i].variant && debug == cases[i].debug);
}

static void test_ranges_are_read_back_as_written(_unused_ void **state) {
    Target target = example_target("nested-snp");
    RangeSet written = {.count = RANGES_MAX}, read = {0};

    for (uint64_t i = 0; i < RANGES_MAX; i++)
        written.items[i] = (Range){4096 + i * 100000000, 2 + i};

    _cleanup_free_ char *text = qemu_ranges_format(&target, &written);
    assert_true(qemu_ranges_parse(text, &read));
    assert_memory_equal(&read, &written, sizeof(RangeSet));
    assert_false(qemu_ranges_parse("", &read));
}

static void test_each_stack_is_named_as_its_row(_unused_ void **state) {
    for (Stack stack = 0; stack < _STACK_MAX; stack++)
        assert_string_equal(stack_names[stack], backends[stack]->name);
    assert_null(stack_names[_STACK_MAX]);
}

/* nsevd relies on this to tell what a running guest has. */
static void test_each_back_end_reads_its_own_arguments_back(_unused_ void **state) {
    const GuestSpec guest = {{MECHANISM_PASSTHROUGH, VARIANT_ES}, .is_l1 = true, .l1_asids = 7};

    FOREACH_BACKEND (row) {
        const Hypervisor *hypervisor = (*row)->hypervisor;
        _cleanup_(string_list_done) StringList arguments = {0};
        size_t n_choices = 0, n_grants = 0;

        hypervisor->add_arguments(&guest, &arguments);
        FOREACH_STRING (argument, &arguments) {
            const char *asids = hypervisor->read_l1_asids(*argument);

            n_choices += choice_equal(hypervisor->read_choice(*argument), guest.choice);
            n_grants += asids && strtoull(asids, NULL, 0) == guest.l1_asids;
        }
        assert_int_equal(n_choices, 1);
        assert_int_equal(n_grants, 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_the_promised_protection_is_confirmed),
        cmocka_unit_test(test_ranges_are_read_back_as_written),
        cmocka_unit_test(test_each_stack_is_named_as_its_row),
        cmocka_unit_test(test_each_back_end_reads_its_own_arguments_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
