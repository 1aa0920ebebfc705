/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "firmware/fail.h"

#include <stdarg.h>

#include "firmware/port.h"

#define SERIAL_DATA 0x3f8
#define SERIAL_LINE_CONTROL 0x3fb
#define SERIAL_LINE_STATUS 0x3fd
#define LINE_CONTROL_8N1 0x03
#define LINE_STATUS_READY 0x20

/* A port that is absent reads as all ones, and so as ready. */
static void print_character(char character) {
    while (!(port_read(SERIAL_LINE_STATUS, PORT_8) & LINE_STATUS_READY))
        ;
    port_write(SERIAL_DATA, PORT_8, (uint8_t)character);
}

static void print_text(const char *text) {
    while (*text)
        print_character(*text++);
}

static void print_number(unsigned long number) {
    if (number >= 10)
        print_number(number / 10);
    print_character((char)('0' + number % 10));
}

void fail(const char *format, ...) {
    va_list arguments;

    port_write(SERIAL_LINE_CONTROL, PORT_8, LINE_CONTROL_8N1);
    print_text("nsev firmware: ");

    va_start(arguments, format);
    while (*format) {
        if (strncmp(format, "%s", 2) == 0) {
            print_text(va_arg(arguments, const char *));
            format += 2;
        } else if (strncmp(format, "%lu", 3) == 0) {
            print_number(va_arg(arguments, unsigned long));
            format += 3;
        } else {
            print_character(*format++);
        }
    }
    va_end(arguments);
    print_text("\r\n");

    for (;;)
        __asm__ volatile("hlt");
}
