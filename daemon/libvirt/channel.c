/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/libvirt/channel.h"

#include <libvirt/virterror.h>

#include "daemon/libvirt/failure.h"
#include "lib/base/blob.h"
#include "lib/base/clock.h"
#include "lib/base/guest-channel.h"
#include "lib/sev/crypto.h"

#define PATIENCE_SEC 6
#define POLL_USEC 50000
#define WOULD_BLOCK (-2)

static void stream_close(virStreamPtr stream) {
    virStreamAbort(stream);
    virStreamFree(stream);
}

DEFINE_CLEANUP(virStreamPtr, stream_close)

/* The guest's own bytes must not reach a caller's terminal, nor break the bus's rule that text is UTF-8. */
static int take_answer(const char *answer, GuestQuestion *question, Error *error) {
    if (!channel_text_is_valid(answer))
        return refuse(error, REFUSAL_INVALID, "the guest's answer is not printable ASCII");
    return (question->answer = strdup(answer)) ? 0 : -ENOMEM;
}

static int await_answer(virStreamPtr stream, const char *tag, GuestQuestion *question, Error *error) {
    uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + PATIENCE_SEC * USEC_PER_SEC;
    _cleanup_free_ ChannelReader *reader = calloc(1, sizeof(ChannelReader));
    /* libvirt queues without limit what a guest sends, so one that keeps talking is cut off. */
    size_t allowance = 4 * sizeof(reader->bytes);

    while (reader && clock_usec(CLOCK_MONOTONIC) < deadline) {
        size_t room = channel_reader_room(reader);
        int n = virStreamRecv(stream, reader->bytes + reader->size, room);

        if (n == WOULD_BLOCK) {
            usleep(POLL_USEC);
            continue;
        }
        if (n <= 0 || (size_t)n > allowance)
            break;
        allowance -= (size_t)n;
        reader->size += (size_t)n;
        for (char *line; (line = channel_reader_next(reader));)
            if (startswith(line, tag))
                return take_answer(line + strlen(tag), question, error);
    }
    return reader ? refuse(error, REFUSAL_BUSY, "the guest has not answered on its channel; try again")
                  : -ENOMEM;
}

int channel_ask(virDomainPtr domain, GuestQuestion *question, Error *error) {
    uint8_t random[CHANNEL_TAG_LENGTH / 2];

    int r = random_bytes(random, sizeof(random), error);
    if (r != 0)
        return r;

    ShortText tag = short_text("%s ", HEX_OF(random));
    _cleanup_free_ char *line = text_format("\n%s%s\n", tag.text, question->message);
    if (!line)
        return -ENOMEM;

    virConnectPtr connection = virDomainGetConnect(domain);
    _cleanup_(stream_closep) virStreamPtr stream = virStreamNew(connection, VIR_STREAM_NONBLOCK);
    if (stream && virDomainOpenChannel(domain, CHANNEL_NAME, stream, 0) == 0 &&
        virStreamSend(stream, line, strlen(line)) >= 0)
        return await_answer(stream, tag.text, question, error);

    if (virGetLastErrorCode() == VIR_ERR_OPERATION_FAILED)
        return refuse(error, REFUSAL_BUSY, "another call is using the guest's channel; try again");
    if (virGetLastErrorCode() == VIR_ERR_INTERNAL_ERROR && strstr(virGetLastErrorMessage(), CHANNEL_NAME))
        return refuse(error, REFUSAL_UNFIT,
                      "the guest has no <channel type='unix'> named " CHANNEL_NAME
                      "; add one, and start it again");
    return virt_failure(connection, error);
}
