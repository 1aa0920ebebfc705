/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/hook-server.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "daemon/intake.h"
#include "daemon/launch.h"
#include "daemon/log.h"
#include "lib/base/hook-protocol.h"
#include "lib/base/input.h"
#include "lib/base/text.h"

#define CONNECTIONS_MAX 256
#define BACKLOG 1024

typedef struct Connection {
    HookServer *server;
    ev_io watcher;
    ev_timer deadline;
    HookHeader header;
    char *xml;
    size_t received; /* of the header and the XML together */
    char *answer;
    size_t answer_size;
    size_t sent;
    TAILQ_ENTRY(Connection) link;
} Connection;

struct HookServer {
    Manager *manager;
    ev_io watcher;
    TAILQ_HEAD(, Connection) connections;
    size_t n_connections;
};

static void connection_free(Connection *connection) {
    HookServer *server = connection->server;

    ev_io_stop(server->manager->loop, &connection->watcher);
    ev_timer_stop(server->manager->loop, &connection->deadline);
    close(connection->watcher.fd);
    TAILQ_REMOVE(&server->connections, connection, link);
    server->n_connections--;
    free(connection->xml);
    free(connection->answer);
    free(connection);
    ev_io_start(server->manager->loop, &server->watcher);
}

static char verdict_of(int r) {
    return (char)(r == 0 ? HOOK_VERDICT_ALLOW : r > 0 ? HOOK_VERDICT_VETO : HOOK_VERDICT_FAULT);
}

/* Takes the text over. With none, the other side acts as if nsevd were down. */
static void set_answer(Connection *connection, char *text) {
    connection->answer = text;
    connection->answer_size = text ? strlen(text) : 0;
}

static void answer(Connection *connection, int r, const Error *error) {
    _cleanup_free_ char *reasons = r != 0 ? error_text(error, r, "\n  - ") : NULL;

    set_answer(connection, reasons ? text_format("%cnsev %s this guest:\n  - %.60000s", verdict_of(r),
                                                 r > 0 ? "refuses to start" : "cannot admit", reasons)
                                   : text_format("%c", verdict_of(r)));
}

static void answer_filter(Connection *connection) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_free_ char *text = NULL;

    int r =
        intake_judge(connection->server->manager, connection->header.event, connection->xml, &text, &error);
    if (r != 0)
        text = error_text(&error, r, "\n");
    set_answer(connection, text_format("%c%s", verdict_of(r), text ? text : ""));
}

/* Returns whether more is to go. Rendered XML can be larger than the socket's buffer. */
static bool send_answer(Connection *connection) {
    while (connection->sent < connection->answer_size) {
        ssize_t n = send(connection->watcher.fd, connection->answer + connection->sent,
                         connection->answer_size - connection->sent, MSG_NOSIGNAL);
        if (n < 0)
            return errno == EAGAIN || errno == EINTR;
        connection->sent += (size_t)n;
    }
    return false;
}

static bool hook_gave_up(const Connection *connection) {
    char byte;

    return recv(connection->watcher.fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0;
}

static void dispatch(Connection *connection) {
    Manager *manager = connection->server->manager;
    _cleanup_(error_done) Error error = {0};
    char text[UUID_LENGTH + 1] = {0};
    Uuid uuid;

    memcpy(text, connection->header.uuid, UUID_LENGTH);
    if (connection->header.event >= HOOK_DEFINE && connection->header.event <= HOOK_EDIT_RUNNING)
        answer_filter(connection);
    else if (!uuid_parse(text, &uuid))
        answer(connection, fault(&error, -EBADMSG, "the domain has no UUID"), &error);
    else if (connection->header.event == HOOK_STARTED)
        launch_started(manager, &uuid);
    else if (connection->header.event == HOOK_RELEASE)
        launch_ended(manager, &uuid);
    else if (connection->header.event == HOOK_PREPARE && !hook_gave_up(connection))
        answer(connection, launch_prepare(manager, &uuid, connection->xml, &error), &error);
}

static int accept_header(Connection *connection, Error *error) {
    if (connection->header.version == 0 || connection->header.version > HOOK_PROTOCOL_VERSION)
        return fault(error, -EPROTO,
                     "nsev-hook speaks version %u of their protocol, and nsevd up to %d; restart nsevd",
                     connection->header.version, HOOK_PROTOCOL_VERSION);
    if (connection->header.xml_size > INPUT_SIZE_MAX)
        return fault(error, -EMSGSIZE, "the domain's XML is over 10 MiB");
    connection->xml = calloc(1, connection->header.xml_size + 1);
    return connection->xml ? 0 : -ENOMEM;
}

/* Returns whether more is to come. */
static bool receive(Connection *connection) {
    _cleanup_(error_done) Error error = {0};

    while (!connection->xml || connection->received < sizeof(HookHeader) + connection->header.xml_size) {
        size_t offset = connection->received - (connection->xml ? sizeof(HookHeader) : 0);
        char *buffer = connection->xml ? connection->xml : (char *)&connection->header;
        size_t size = connection->xml ? connection->header.xml_size : sizeof(HookHeader);

        ssize_t n = recv(connection->watcher.fd, buffer + offset, size - offset, 0);
        if (n <= 0)
            return n < 0 && (errno == EAGAIN || errno == EINTR);
        connection->received += (size_t)n;

        int r = !connection->xml && connection->received == size ? accept_header(connection, &error) : 0;
        if (r != 0) {
            answer(connection, r, &error);
            return false;
        }
    }
    dispatch(connection);
    return false;
}

/* Goes on with the message or its answer, and frees the connection once both are done. Returns whether not.
 */
static bool advance(Connection *connection) {
    struct ev_loop *loop = connection->server->manager->loop;
    bool receiving = !connection->answer && receive(connection);

    if (!receiving && !send_answer(connection)) {
        connection_free(connection);
        return false;
    }
    ev_io_stop(loop, &connection->watcher);
    ev_io_set(&connection->watcher, connection->watcher.fd, receiving ? EV_READ : EV_WRITE);
    ev_io_start(loop, &connection->watcher);
    return true;
}

static void on_ready(_unused_ struct ev_loop *loop, ev_io *watcher, _unused_ int events) {
    advance(watcher->data);
}

static void on_deadline(_unused_ struct ev_loop *loop, ev_timer *timer, _unused_ int events) {
    connection_free(timer->data);
}

/* Hooks run as libvirtd's user, which is ours. */
static bool peer_is_trusted(int fd) {
    struct ucred peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

/* A hook that has ended has sent all that it will, even if it had not when it was accepted. */
static void receive_earlier(HookServer *server) {
    for (Connection *connection = TAILQ_FIRST(&server->connections), *next; connection; connection = next) {
        next = TAILQ_NEXT(connection, link);
        advance(connection);
    }
}

/* Each connection is read as it is accepted, so that a guest's release is handled before its next prepare. */
static void on_connection(struct ev_loop *loop, ev_io *watcher, _unused_ int events) {
    HookServer *server = watcher->data;

    for (int i = 0; i < BACKLOG; i++) {
        if (server->n_connections == CONNECTIONS_MAX) {
            ev_io_stop(loop, watcher);
            return;
        }

        int fd = accept4(watcher->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0)
            return;
        receive_earlier(server);

        Connection *connection = peer_is_trusted(fd) ? calloc(1, sizeof(Connection)) : NULL;
        if (!connection) {
            close(fd);
            continue;
        }
        connection->server = server;
        TAILQ_INSERT_TAIL(&server->connections, connection, link);
        server->n_connections++;
        ev_io_init(&connection->watcher, on_ready, fd, EV_READ);
        ev_set_priority(&connection->watcher, 1);
        connection->watcher.data = connection;

        if (advance(connection))
            manager_start_timer(server->manager, &connection->deadline, on_deadline, connection,
                                (double)server->manager->target.settings.hook_timeout_ms / 1000);
    }
}

int hook_server_new(Manager *manager, HookServer **ret, Error *error) {
    const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = HOOK_SOCKET_PATH};
    _cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    unlink(HOOK_SOCKET_PATH);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, BACKLOG) < 0)
        return fault(error, -errno, "cannot listen on " HOOK_SOCKET_PATH);

    HookServer *server = calloc(1, sizeof(HookServer));
    if (!server)
        return -ENOMEM;
    server->manager = manager;
    TAILQ_INIT(&server->connections);
    ev_io_init(&server->watcher, on_connection, fd, EV_READ);
    fd = -1;
    /* Ahead of the bus, so that a caller who has seen virsh return sees its effect too. */
    ev_set_priority(&server->watcher, 1);
    server->watcher.data = server;
    ev_io_start(manager->loop, &server->watcher);
    *ret = server;
    return 0;
}

void hook_server_free(HookServer *server) {
    if (!server)
        return;
    for (Connection *connection = TAILQ_FIRST(&server->connections), *next; connection; connection = next) {
        next = TAILQ_NEXT(connection, link);
        connection_free(connection);
    }
    ev_io_stop(server->manager->loop, &server->watcher);
    close(server->watcher.fd);
    free(server);
}
