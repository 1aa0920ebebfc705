/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * libvirt runs this for every QEMU domain, with the domain locked, so it calls no libvirt and leaves no
 * child. Only "prepare" may fail: a failure at "reconnect" would kill a running guest.
 */

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

#include "lib/base/file.h"
#include "lib/base/hook-protocol.h"
#include "libvirt-hooks/classify.h"

/* Well above what libvirt can hand over, so that the limit never decides whose guest it is. */
#define XML_SIZE_MAX (256 * MIB)

static int64_t now_ms(void) {
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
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
    const char *at = data;
    int r = 0;

    while (size > 0 && r == 0) {
        ssize_t n = send(fd, at, size, MSG_NOSIGNAL);

        if (n < 0) {
            r = retry(fd, POLLOUT, deadline);
            continue;
        }
        at += n;
        size -= (size_t)n;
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

static int ask(const Uuid *uuid, const char *xml, char *answer, size_t size) {
    int64_t deadline = now_ms() + timeout_ms();
    _cleanup_close_ int fd = open_socket();
    size_t used = 0;

    int r = fd < 0 ? -EMFILE : send_event(fd, HOOK_PREPARE, uuid, xml, deadline);
    /* An nsevd that refuses the header answers, and closes, without waiting for the XML. */
    if (r == -EPIPE || r == -ECONNRESET)
        r = 0;
    while (r == 0 && used < size - 1) {
        ssize_t n = recv(fd, answer + used, size - 1 - used, 0);

        if (n == 0)
            break;
        if (n < 0)
            r = retry(fd, POLLIN, deadline);
        else
            used += (size_t)n;
    }
    answer[used] = '\0';
    return used > 0 ? 0 : r != 0 ? r : -ECONNRESET;
}

/* libvirt shows our standard error after a long prefix, so a veto begins on a line of its own. */
static int prepare(const DomainClass *class, const char *xml) {
    static char answer[65536];

    if (!class->managed && !class->encrypted)
        return EXIT_SUCCESS;

    int r = ask(&class->uuid, xml, answer, sizeof(answer));
    if (answer[0] == HOOK_VERDICT_ALLOW || (answer[0] != HOOK_VERDICT_VETO && !class->managed))
        return EXIT_SUCCESS;

    if (r == 0)
        fprintf(stderr, "\n\n%s\n", answer + 1);
    else
        fprintf(stderr,
                "\n\nnsev: this guest asks for protection, so it does not start without nsevd, which %s.\n"
                "Check 'systemctl status nsevd', then start again.\n",
                r == -ETIMEDOUT ? "did not answer in time" : "is not running");
    return EXIT_FAILURE;
}

/* Never waits. If the message is lost, nsevd learns the same from libvirt. */
static void tell(HookEvent event, const Uuid *uuid) {
    _cleanup_close_ int fd = open_socket();

    if (fd >= 0)
        send_event(fd, event, uuid, "", 0);
}

int main(int argc, char *argv[]) {
    _cleanup_free_ char *xml = NULL;
    size_t size;

    if (argc < 3) {
        fputs("usage: nsev-hook NAME OPERATION ... <DOMAIN-XML\n"
              "libvirt runs this from /etc/libvirt/hooks/qemu.d; it is not a command for people.\n",
              stderr);
        return 2;
    }

    bool preparing = streq(argv[2], "prepare"), releasing = streq(argv[2], "release");
    if (!preparing && !releasing && !streq(argv[2], "started"))
        return EXIT_SUCCESS;

    int r = fd_read_all(STDIN_FILENO, XML_SIZE_MAX, &xml, &size);
    if (r < 0) {
        fprintf(stderr, "\n\nnsev: cannot read the domain's XML: %s\n", strerror(-r));
        return preparing ? EXIT_FAILURE : EXIT_SUCCESS;
    }

    DomainClass class = classify_domain(xml);
    if (preparing)
        return prepare(&class, xml);
    /* Metadata can be edited while a guest runs, so a release goes by UUID, for every domain. */
    if (releasing || class.managed || class.encrypted)
        tell(releasing ? HOOK_RELEASE : HOOK_STARTED, &class.uuid);
    return EXIT_SUCCESS;
}
