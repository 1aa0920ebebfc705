/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The least that any hook could cost. */
int main(void) {
    return 0;
}
