/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Changing bytes mostly breaks the syntax. Moving whole lines mostly keeps it, and so gets past the parser.
 */

#include "lib/base/macro.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *donor, size_t donor_size,
                                 uint8_t *out, size_t max_size, unsigned seed);

typedef struct Line {
    size_t start;
    size_t end;
} Line;

static Line random_line(const uint8_t *data, size_t size, unsigned *seed) {
    size_t at = size > 0 ? (size_t)rand_r(seed) % size : 0;
    const uint8_t *before = memrchr(data, '\n', at), *after = memchr(data + at, '\n', size - at);

    return (Line){before ? (size_t)(before + 1 - data) : 0, after ? (size_t)(after + 1 - data) : size};
}

/* Removes a line, repeats it, or leaves the change to libFuzzer. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    Line line = random_line(data, size, &seed);
    size_t length = line.end - line.start;
    int action = rand_r(&seed) % 8;

    if (action == 0 && length < size) {
        memmove(data + line.start, data + line.end, size - line.end);
        return size - length;
    }
    if (action == 1 && length > 0 && size + length <= max_size) {
        memmove(data + line.end, data + line.start, size - line.start);
        return size + length;
    }
    return LLVMFuzzerMutate(data, size, max_size);
}

/* Inserts one line of another input. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *donor, size_t donor_size,
                                 uint8_t *out, size_t max_size, unsigned seed) {
    Line line = random_line(donor, donor_size, &seed);
    size_t at = random_line(data, size, &seed).start, length = line.end - line.start;

    if (size + length > max_size)
        return 0;
    memcpy(mempcpy(mempcpy(out, data, at), donor + line.start, length), data + at, size - at);
    return size + length;
}
