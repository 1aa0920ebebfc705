/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/guest-channel.h"

#include <string.h>

bool channel_text_is_valid(const char *text) {
    size_t length = 0;

    while (text[length] >= ' ' && text[length] <= '~')
        length++;
    return !text[length] && length <= CHANNEL_TEXT_MAX;
}

size_t channel_reader_room(ChannelReader *reader) {
    reader->size -= reader->start;
    memmove(reader->bytes, reader->bytes + reader->start, reader->size);
    reader->start = 0;
    if (reader->size == sizeof(reader->bytes)) {
        reader->skipping = true;
        reader->size = 0;
    }
    return sizeof(reader->bytes) - reader->size;
}

char *channel_reader_next(ChannelReader *reader) {
    for (char *end; (end = memchr(reader->bytes + reader->start, '\n', reader->size - reader->start));) {
        char *line = reader->bytes + reader->start;

        *end = '\0';
        reader->start = (size_t)(end + 1 - reader->bytes);
        if (!reader->skipping)
            return line;
        reader->skipping = false;
    }
    return NULL;
}
