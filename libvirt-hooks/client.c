/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "libvirt-hooks/client.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"

static int64_t now_ms(void) {
    return (int64_t)(clock_usec(CLOCK_MONOTONIC) / 1000);
}

static long timeout_ms(void) {
    _cleanup_free_ char *text = NULL;
    long setting = file_read_all(HOOK_TIMEOUT_PATH, 32, &text) == 0 ? strtol(text, NULL, 10) : 0;

    return setting > 0 ? setting : HOOK_TIMEOUT_DEFAULT_MS;
}

/* Waits after a call that failed. Returns 0 if it is worth making again. */
static int retry(int fd, short events, int64_t deadline) {
    if (errno != EAGAIN && errno != EINTR)
        return errno > 0 ? -errno : -EIO;

    int64_t left = deadline - now_ms();
    if (left <= 0)
        return -ETIMEDOUT;
    poll(&(struct pollfd){.fd = fd, .events = events}, 1, fd < 0 ? 10 : (int)left);
    return 0;
}

static int send_all(int fd, const void *data, size_t size, int64_t deadline) {
    const char *at = data, *end = at + size;
    int r = 0;

    while (at < end && r == 0) {
        ssize_t n = send(fd, at, (size_t)(end - at), MSG_NOSIGNAL);

        r = n < 0 ? retry(fd, POLLOUT, deadline) : 0;
        at += MAX_OF(n, 0);
    }
    return r;
}

static int send_event(int fd, HookEvent event, const Uuid *uuid, const char *xml, int64_t deadline) {
    const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = HOOK_SOCKET_PATH};
    HookHeader header = {.version = HOOK_PROTOCOL_VERSION, .event = event, .xml_size = (uint32_t)strlen(xml)};
    int r = 0;

    memcpy(header.uuid, uuid->text, sizeof(header.uuid));
    /* A full backlog cannot be polled for. */
    while (r == 0 && connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
        r = retry(-1, 0, deadline);
    if (r == 0)
        r = send_all(fd, &header, sizeof(header), deadline);
    return r != 0 ? r : send_all(fd, xml, header.xml_size, deadline);
}

static int open_socket(void) {
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int receive_all(int fd, int64_t deadline, char **ret) {
    size_t size = 0;
    FILE *text = open_memstream(ret, &size);
    char part[16384];
    int r = 0;

    if (!text)
        return -ENOMEM;
    /* The end comes as a reset if nsevd has answered without reading all of the message. */
    for (ssize_t n; r == 0 && (n = recv(fd, part, sizeof(part), 0)) != 0 && (n > 0 || errno != ECONNRESET);)
        r = n < 0 ? retry(fd, POLLIN, deadline) : fwrite(part, (size_t)n, 1, text) == 1 ? 0 : -ENOMEM;
    if (fclose(text) != 0 || !*ret)
        return -ENOMEM;
    return r == 0 && size == 0 ? -ECONNRESET : r;
}

int hook_ask(HookEvent event, const Uuid *uuid, const char *xml, char **ret_answer) {
    int64_t deadline = now_ms() + timeout_ms();
    _cleanup_close_ int fd = open_socket();

    int r = fd < 0 ? -EMFILE : send_event(fd, event, uuid, xml, deadline);
    /* An nsevd that refuses the header answers, and closes, without waiting for the XML. */
    return r == 0 || r == -EPIPE || r == -ECONNRESET ? receive_all(fd, deadline, ret_answer) : r;
}

const char *hook_describe_silence(int r) {
    return r == -ETIMEDOUT ? "did not answer in time" : "is not running";
}

void hook_tell(HookEvent event, const Uuid *uuid) {
    _cleanup_close_ int fd = open_socket();

    if (fd >= 0)
        send_event(fd, event, uuid, "", 0);
}
