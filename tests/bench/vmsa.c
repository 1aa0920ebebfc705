/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What L1 does to a pooled VMSA when another SEV-ES vCPU takes it over. */

#include <math.h>

#include "tests/bench/bench.h"
#include "tests/unit/vmsa-swap.h"

/* A batch is far shorter than a time slice, so the fastest one was not interrupted. */
#define BATCH 64
#define BATCHES 20000

typedef void (*Swap)(__u64 *vmsa, __u64 *out, __u64 *in);

/* For each byte of a CRC, what it was 32 bits of zeros earlier. */
static uint32_t backward_table[4][256];

static void make_backward_table(void) {
    for (unsigned byte = 0; byte < 4; byte++)
        for (uint32_t value = 0; value < 256; value++) {
            uint32_t crc = value << (8 * byte);

            for (int bit = 0; bit < 32; bit++)
                crc = crc >> 31 ? (crc ^ CRC32C_POLYNOMIAL) << 1 | 1 : crc << 1;
            backward_table[byte][value] = crc;
        }
}

static inline __u64 forward(__u64 crc, __u64 word) {
    __asm__("crc32q %1, %0" : "+r"(crc) : "rm"(word));
    return crc;
}

static inline uint32_t backward_half(uint32_t crc, uint32_t data) {
    return backward_table[0][crc & 0xff] ^ backward_table[1][(crc >> 8) & 0xff] ^
           backward_table[2][(crc >> 16) & 0xff] ^ backward_table[3][crc >> 24] ^ data;
}

static inline uint32_t backward(uint32_t crc, __u64 word) {
    return backward_half(backward_half(crc, (uint32_t)(word >> 32)), (uint32_t)word);
}

static inline void sum_lanes(const __u64 *words, size_t count, __u64 ret[static LANES]) {
    __u64 first = 0, second = 0, third = 0;

#pragma GCC unroll 4
    for (size_t i = 0; i < count; i += LANES) {
        first = forward(first, words[i]);
        second = forward(second, words[i + 1]);
        third = forward(third, words[i + 2]);
    }
    ret[0] = first;
    ret[1] = second;
    ret[2] = third;
}

static void bare_pass(__u64 *vmsa, __u64 *out, _unused_ __u64 *in) {
    sum_lanes(vmsa, SUMMED_WORDS, out);
}

/* One pass finds the old sums. The other meets at the spare words, from the start and from those sums. */
static void swap_in_two_passes(__u64 *vmsa, __u64 *out, __u64 *in) {
    __u64 ends[LANES], starts[LANES];

    memcpy(out, vmsa, sizeof(Page));
    sum_lanes(vmsa, SUMMED_WORDS, ends);
    memcpy(in + FIRMWARE_WORD, vmsa + FIRMWARE_WORD, 2 * sizeof(__u64));
    memcpy(vmsa, in, sizeof(Page));
    sum_lanes(in, SPARE_WORD, starts);

    uint32_t first = ends[0], second = ends[1], third = ends[2];
    for (size_t i = SUMMED_WORDS - LANES; i >= SPARE_WORD; i -= LANES) {
        first = backward(first, in[i]);
        second = backward(second, in[i + 1]);
        third = backward(third, in[i + 2]);
    }
    vmsa[SPARE_WORD] ^= starts[0] ^ first;
    vmsa[SPARE_WORD + 1] ^= starts[1] ^ second;
    vmsa[SPARE_WORD + 2] ^= starts[2] ^ third;
}

/* Two vCPUs take turns on one VMSA. */
typedef struct Pages {
    Page vmsa;
    Page vcpus[2];
} Pages;

/* The call is through a volatile pointer, so that none of the three is inlined or left out. */
static double time_batch_ns(volatile Swap swap, Pages *pages) {
    double begun = now_ms();

    for (size_t i = 0; i < BATCH; i++)
        swap(pages->vmsa.words, pages->vcpus[i % 2].words, pages->vcpus[1 - i % 2].words);
    return (now_ms() - begun) * 1e6 / BATCH;
}

static void fill(Pages *pages) {
    uint64_t seed = 1;

    for (size_t i = 0; i < PAGE_WORDS; i++) {
        pages->vmsa.words[i] = next_random(&seed);
        pages->vcpus[0].words[i] = next_random(&seed);
        pages->vcpus[1].words[i] = next_random(&seed);
    }
}

int measure_vmsa(Error *error) {
    static const Swap swaps[] = {bare_pass, vmsa_swap, swap_in_two_passes};
    static Pages pages[ELEMENTSOF(swaps)];
    double fastest[] = {INFINITY, INFINITY, INFINITY};

    make_backward_table();
    for (size_t i = 0; i < ELEMENTSOF(swaps); i++)
        fill(&pages[i]);
    for (size_t batch = 0; batch < BATCHES; batch++)
        for (size_t i = 0; i < ELEMENTSOF(swaps); i++) {
            double ns = time_batch_ns(swaps[i], &pages[i]);

            fastest[i] = MIN_OF(fastest[i], ns);
        }
    if (memcmp(&pages[1], &pages[2], sizeof(Pages)) != 0)
        return fault(error, -EBADMSG, "the two ways to repair a VMSA give different pages");

    print_row((Row){"Saving, loading and repairing a VMSA, against one bare CRC32 pass", "ns", fastest[1],
                    fastest[0], "2.2x at most"});
    print_row((Row){"The same with a forward and a backward CRC", "ns", fastest[2], fastest[0], "-"});
    return 0;
}
