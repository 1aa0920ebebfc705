/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Prints TSC_AUX, where Linux keeps the CPU's number. */

#include <stdio.h>

int main(void) {
    unsigned value;

    __builtin_ia32_rdtscp(&value);
    printf("%u\n", value);
    return 0;
}
