/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/kernel-log.h"
#include "tests/unit/testing.h"

static void test_only_the_kernels_own_words_on_sev_are_kept(_unused_ void **state) {
    char log[] = "<6>[    0.000000] Command line: kvm_amd.sev=1 key=secret\n"
                 "<6>[    0.100000] SEV-SNP: RMP table physical range [0x10 - 0x20]\n"
                 "<5>[    0.200000] kvm: unknown on the command line: secret\n"
                 "<3>[    1.000000][    T1] ccp 0000:22:00.1: SEV: failed to INIT\n"
                 "<5>[    2.000000] audit: argv[0] kvm secret\n"
                 "<14>[    3.000000] kvm-tool[7]: secret\n"
                 "<5>audit: argv[0] kvm secret\n"
                 "<4>kvm [12]: \033[2J\n"
                 "\n<\n<6>[";
    _cleanup_(string_list_done) StringList lines = {0};

    kernel_log_select(log, &lines);
    assert_int_equal(lines.count, 3);
    assert_string_equal(lines.items[0], "<6>[    0.100000] SEV-SNP: RMP table physical range [0x10 - 0x20]");
    assert_string_equal(lines.items[1], "<3>[    1.000000][    T1] ccp 0000:22:00.1: SEV: failed to INIT");
    assert_string_equal(lines.items[2], "<4>kvm [12]: \\x1b[2J");
}

static void test_a_flood_leaves_the_first_and_the_last_lines(_unused_ void **state) {
    _cleanup_(string_list_done) StringList flood = {0}, lines = {0};

    for (int i = 1; i <= 2000; i++)
        string_list_addf(&flood, "<4>kvm: %d", i);

    _cleanup_free_ char *log = string_list_join(&flood, "\n");
    kernel_log_select(log, &lines);
    assert_int_equal(lines.count, KERNEL_LOG_LINES_MAX);
    assert_string_equal(lines.items[0], "<4>kvm: 1");
    assert_string_equal(lines.items[KERNEL_LOG_LINES_MAX - 1], "<4>kvm: 2000");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_the_kernels_own_words_on_sev_are_kept),
        cmocka_unit_test(test_a_flood_leaves_the_first_and_the_last_lines),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
