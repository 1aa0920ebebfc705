/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/hook/server.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "daemon/core/hooks.h"
#include "lib/base/input.h"
#include "lib/base/text.h"

#define CONNECTIONS_MAX 256
#define BACKLOG 1024

typedef struct Connection {
    HookServer *server;
    ev_io watcher;
    ev_timer deadline;
    HookHeader header;
    HookQuestion question;
    size_t received; /* of the header and the XML together */
    bool examining;  /* the core is still working on `question` */
    char *answer;
    size_t answer_size;
    size_t sent;
    TAILQ_ENTRY(Connection) link;
} Connection;

struct HookServer {
    Core *core;
    ev_io watcher;
    TAILQ_HEAD(, Connection) connections;
    size_t n_connections;
};

static void connection_free(Connection *connection) {
    HookServer *server = connection->server;

    ev_io_stop(server->core->loop, &connection->watcher);
    ev_timer_stop(server->core->loop, &connection->deadline);
    close(connection->watcher.fd);
    TAILQ_REMOVE(&server->connections, connection, link);
    server->n_connections--;
    candidate_done(&connection->question.candidate);
    free(connection->answer);
    free(connection);
    ev_io_start(server->core->loop, &server->watcher);
}

static char verdict_of(int r) {
    return (char)(r == 0 ? HOOK_VERDICT_ALLOW : r > 0 ? HOOK_VERDICT_VETO : HOOK_VERDICT_FAULT);
}

/* Takes ownership of the text. With NULL, the hook gets no answer, and acts as if nsevd were down. */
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

/* Returns whether some is still unsent, as rendered XML can be larger than the socket's buffer. */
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

static void watch(Connection *connection, int events) {
    struct ev_loop *loop = connection->server->core->loop;

    ev_io_stop(loop, &connection->watcher);
    ev_io_set(&connection->watcher, connection->watcher.fd, events);
    ev_io_start(loop, &connection->watcher);
}

/* Sends the answer, and frees the connection once all of it is sent. */
static void reply(Connection *connection) {
    if (send_answer(connection))
        watch(connection, EV_WRITE);
    else
        connection_free(connection);
}

DEFINE_TIMER_HANDLER(on_deadline) {
    connection_free(timer->data);
}

static void set_deadline(Connection *connection) {
    Core *core = connection->server->core;

    timer_start(core->loop, &connection->deadline, on_deadline, connection,
                (double)core->target->settings.hook_timeout_ms / 1000);
}

static void on_examined(void *userdata) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_free_ char *text = NULL;
    Connection *connection = userdata;

    connection->examining = false;
    if (!hook_gave_up(connection)) {
        int r = hook_answer(connection->server->core, &connection->question, &text, &error);

        if (connection->header.event == HOOK_PREPARE)
            answer(connection, r, &error);
        else if (r == 0 || (text = error_text(&error, r, "\n")))
            set_answer(connection, text_format("%c%s", verdict_of(r), text ? text : ""));
    }
    set_deadline(connection);
    reply(connection);
}

static void dispatch(Connection *connection) {
    HookQuestion *question = &connection->question;
    _cleanup_(error_done) Error error = {0};
    Core *core = connection->server->core;
    char text[UUID_LENGTH + 1] = {0};
    HookEvent event = connection->header.event;
    bool from_filter = event >= HOOK_DEFINE && event <= HOOK_EDIT_RUNNING;

    memcpy(text, connection->header.uuid, UUID_LENGTH);
    if (!from_filter && !uuid_parse(text, &question->uuid)) {
        answer(connection, fault(&error, -EBADMSG, "the domain has no UUID"), &error);
    } else if (event == HOOK_STARTED) {
        hook_started(core, &question->uuid);
    } else if (event == HOOK_RELEASE) {
        hook_released(core, &question->uuid);
    } else if (from_filter || event == HOOK_PREPARE) {
        ev_io_stop(core->loop, &connection->watcher);
        ev_timer_stop(core->loop, &connection->deadline);
        connection->examining = true;
        question->event = event;
        question->ready = on_examined;
        question->userdata = connection;
        hook_examine(core, question);
        return;
    }
    reply(connection);
}

static int accept_header(Connection *connection, Error *error) {
    if (connection->header.version == 0 || connection->header.version > HOOK_PROTOCOL_VERSION)
        return fault(error, -EPROTO,
                     "nsev-hook speaks version %u of their protocol, and nsevd up to %d; restart nsevd",
                     connection->header.version, HOOK_PROTOCOL_VERSION);
    if (connection->header.xml_size > INPUT_SIZE_MAX)
        return fault(error, -EMSGSIZE, "the domain's XML is over 10 MiB");
    connection->question.candidate.xml = calloc(1, connection->header.xml_size + 1);
    return connection->question.candidate.xml ? 0 : -ENOMEM;
}

static void receive(Connection *connection) {
    _cleanup_(error_done) Error error = {0};
    char *const *xml = &connection->question.candidate.xml;

    while (!*xml || connection->received < sizeof(HookHeader) + connection->header.xml_size) {
        size_t offset = connection->received - (*xml ? sizeof(HookHeader) : 0);
        char *buffer = *xml ? *xml : (char *)&connection->header;
        size_t size = *xml ? connection->header.xml_size : sizeof(HookHeader);

        ssize_t n = recv(connection->watcher.fd, buffer + offset, size - offset, 0);
        if (n < 0 && (errno == EAGAIN || errno == EINTR)) {
            watch(connection, EV_READ);
            return;
        }
        connection->received += (size_t)MAX_OF(n, 0);

        int r = n > 0 && !*xml && connection->received == size ? accept_header(connection, &error) : 0;
        if (r != 0)
            answer(connection, r, &error);
        if (r != 0 || n <= 0) {
            reply(connection);
            return;
        }
    }
    dispatch(connection);
}

/* Goes on with the message or its answer. The connection may have been freed when this returns. */
static void advance(Connection *connection) {
    if (connection->answer)
        reply(connection);
    else if (!connection->examining)
        receive(connection);
}

static void on_ready(_unused_ struct ev_loop *loop, ev_io *watcher, _unused_ int events) {
    advance(watcher->data);
}

/* Hooks run as libvirtd's user, which is root or the user that nsevd runs as. */
static bool peer_is_trusted(int fd) {
    struct ucred peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

/* Reads older connections first. Their hooks may have sent a message and exited since they were accepted. */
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
        set_deadline(connection);
        advance(connection);
    }
}

int hook_server_new(Core *core, HookServer **ret, Error *error) {
    const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = HOOK_SOCKET_PATH};
    _cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    unlink(HOOK_SOCKET_PATH);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, BACKLOG) < 0)
        return fault(error, -errno, "cannot listen on " HOOK_SOCKET_PATH);

    HookServer *server = calloc(1, sizeof(HookServer));
    if (!server)
        return -ENOMEM;
    server->core = core;
    TAILQ_INIT(&server->connections);
    ev_io_init(&server->watcher, on_connection, fd, EV_READ);
    fd = -1;
    /* Hooks go before the bus, so that a D-Bus call made after virsh returns sees what virsh did. */
    ev_set_priority(&server->watcher, 1);
    server->watcher.data = server;
    ev_io_start(core->loop, &server->watcher);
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
    ev_io_stop(server->core->loop, &server->watcher);
    close(server->watcher.fd);
    free(server);
}
