/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "tests/unit/testing.h"
#include "tests/unit/vmsa-swap.h"

typedef struct Sums {
    uint32_t lanes[LANES];
} Sums;

static uint32_t crc32c_bits(uint32_t crc, uint64_t data, int bits) {
    for (int bit = 0; bit < bits; bit++)
        crc = (crc >> 1) ^ ((crc ^ (data >> bit)) & 1 ? CRC32C_POLYNOMIAL : 0);
    return crc;
}

static Sums sum(const Page *page) {
    Sums sums = {{UINT32_MAX, UINT32_MAX, UINT32_MAX}};

    for (size_t i = 0; i < SUMMED_WORDS; i++)
        sums.lanes[i % LANES] = crc32c_bits(sums.lanes[i % LANES], page->words[i], 64);
    return sums;
}

static void fill(Dice *dice, Page *page) {
    for (size_t i = 0; i < PAGE_WORDS; i++)
        for (int part = 0; part < 4; part++)
            page->words[i] = page->words[i] << 16 | roll(dice, 1 << 16);
}

/* `sums` are those of `vmsa`, which is left holding the new registers. */
static void assert_swaps(Page *vmsa, Sums sums, const Page *registers) {
    Page before = *vmsa, in = *registers, expected = *registers, out;

    memset(&out, 0xa5, sizeof(out));
    vmsa_swap(vmsa->words, out.words, in.words);
    assert_memory_equal(&out, &before, sizeof(Page));
    assert_memory_equal(sum(vmsa).lanes, sums.lanes, sizeof(sums.lanes));

    /* Nothing else of the last guest stays, and nothing else of the next is lost. */
    for (size_t i = FIRMWARE_WORD; i < FIRMWARE_WORD + 2; i++)
        expected.words[i] = before.words[i];
    for (size_t i = SPARE_WORD; i < SPARE_WORD + LANES; i++)
        expected.words[i] ^= (uint32_t)(expected.words[i] ^ vmsa->words[i]);
    assert_memory_equal(vmsa, &expected, sizeof(Page));
}

static void test_the_reference_gives_the_standards_check_value(_unused_ void **state) {
    uint32_t crc = UINT32_MAX;

    for (const char *digit = "123456789"; *digit; digit++)
        crc = crc32c_bits(crc, (uint8_t)*digit, 8);
    assert_int_equal(~crc, 0xe3069283);
}

static void test_random_pages_keep_the_checksum(_unused_ void **state) {
    Page vmsa = {0}, registers = {0};
    Dice dice = {{7}};

    for (int round = 0; round < 500; round++) {
        fill(&dice, &vmsa);
        fill(&dice, &registers);
        assert_memory_not_equal(sum(&registers).lanes, sum(&vmsa).lanes, sizeof(Sums));
        assert_swaps(&vmsa, sum(&vmsa), &registers);
    }
}

/* The pool's pages begin as zeros, and a switch may change little. */
static void test_a_change_to_any_one_word_keeps_the_checksum(_unused_ void **state) {
    const Sums sums = sum(&(Page){0});
    Page vmsa = {0};

    for (size_t i = 0; i < PAGE_WORDS; i++) {
        Page registers = {0};

        registers.words[i] = UINT64_C(1) << (i % 64);
        assert_swaps(&vmsa, sums, &registers);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_reference_gives_the_standards_check_value),
        cmocka_unit_test(test_random_pages_keep_the_checksum),
        cmocka_unit_test(test_a_change_to_any_one_word_keeps_the_checksum),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
