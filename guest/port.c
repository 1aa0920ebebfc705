/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "guest/port.h"

#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <signal.h>

#include "lib/base/file.h"
#include "lib/base/guest-channel.h"
#include "lib/base/text.h"

#define WRITE_WAIT_USEC 10000
#define WRITE_WAITS_MAX 100

static int open_port(void) {
    _cleanup_(globfree) glob_t ports = {0};

    glob("/sys/class/virtio-ports/*/name", 0, NULL, &ports);
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        _cleanup_free_ char *name = NULL;

        if (file_read_all(ports.gl_pathv[i], MIB, &name) == 0 && streq(name, CHANNEL_NAME "\n"))
            return open(short_text("/dev%s", strrchr(dirname(ports.gl_pathv[i]), '/')).text,
                        O_RDWR | O_CLOEXEC);
    }
    return -1;
}

/* A message can overtake the news that the host has connected, and until then a write fails. So that is
 * retried. */
static void send_text(int port, const char *text) {
    for (unsigned waits = 0; *text && waits < WRITE_WAITS_MAX;) {
        ssize_t n = write(port, text, strlen(text));

        if (n > 0) {
            text += n;
        } else {
            usleep(WRITE_WAIT_USEC);
            waits++;
        }
    }
}

static void answer_line(int port, const char *line, PortHandler *handler, void *userdata) {
    if (strcspn(line, " ") != CHANNEL_TAG_LENGTH || !line[CHANNEL_TAG_LENGTH])
        return;

    _cleanup_free_ char *answer = handler(line + CHANNEL_TAG_LENGTH + 1, userdata);
    _cleanup_free_ char *text = answer ? text_format("\n%.*s %s\n", CHANNEL_TAG_LENGTH, line, answer) : NULL;
    if (text)
        send_text(port, text);
}

int port_serve(PortHandler *handler, void *userdata, Error *error) {
    static ChannelReader reader;
    sigset_t signals;
    int port;

    while ((port = open_port()) < 0)
        usleep(100000);

    /* While nobody is connected, read() and poll() return at once. Only SIGIO tells of the next connection.
     */
    sigemptyset(&signals);
    sigaddset(&signals, SIGIO);
    if (sigprocmask(SIG_BLOCK, &signals, NULL) < 0 || fcntl(port, F_SETOWN, getpid()) < 0 ||
        fcntl(port, F_SETFL, O_ASYNC | O_NONBLOCK) < 0)
        return fault(error, -errno, "cannot listen on the channel");

    for (;;) {
        size_t room = channel_reader_room(&reader);
        ssize_t n = read(port, reader.bytes + reader.size, room);

        if (n <= 0)
            sigwaitinfo(&signals, NULL);
        reader.size += (size_t)MAX_OF(n, 0);
        for (const char *line; (line = channel_reader_next(&reader));)
            answer_line(port, line, handler, userdata);
    }
}
