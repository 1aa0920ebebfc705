/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * The virtio-serial port on which nsevd carries a tenant's messages to its guest. Each is a line that begins
 * with a tag and a space, and the answer has the same tag. So a late answer is never taken for a later one's.
 * Both sides write a newline first, which ends whatever a broken connection has left.
 */

#define CHANNEL_NAME "org.nsev.init.0"
#define CHANNEL_TAG_LENGTH 16
#define CHANNEL_TEXT_MAX 65536

/* Printable ASCII, within the limit. */
bool channel_text_is_valid(const char *text);

/* Splits a stream into lines. A zeroed one is empty. Add to `bytes` at `size`, after asking for the room. */
typedef struct ChannelReader {
    char bytes[CHANNEL_TAG_LENGTH + 1 + CHANNEL_TEXT_MAX + 1];
    size_t start, size;
    bool skipping; /* a line that is too long */
} ChannelReader;

/* Never 0. It may move the bytes, and changes `size`. */
size_t channel_reader_room(ChannelReader *reader);
/* The next whole line, or NULL. */
char *channel_reader_next(ChannelReader *reader);
