/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <poll.h>
#include <termios.h>

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/interrupt.h"
#include "lib/base/file.h"

#define ESCAPE 0x1d /* Ctrl+], as in virsh */
#define CHUNK_SIZE 4096
/* A signal that arrives just before poll() is noticed after this long. */
#define POLL_MSEC 500

typedef struct Session {
    int terminal;
    bool interactive, input_ended, left, guest_ended;
    char typed[CHUNK_SIZE]; /* what the guest has not taken yet */
    size_t n_typed;
} Session;

static bool is_end(ssize_t n_read) {
    return n_read == 0 || (n_read < 0 && errno != EAGAIN && errno != EINTR);
}

static void take_input(Session *session) {
    char bytes[CHUNK_SIZE];
    ssize_t n = read(STDIN_FILENO, bytes, sizeof(bytes));

    if (n <= 0) {
        session->input_ended = is_end(n);
        session->left = session->input_ended && session->interactive;
        return;
    }

    const char *escape = session->interactive ? memchr(bytes, ESCAPE, (size_t)n) : NULL;
    size_t size = MIN_OF((size_t)(escape ? escape - bytes : n), sizeof(session->typed) - session->n_typed);
    memcpy(session->typed + session->n_typed, bytes, size);
    session->n_typed += size;
    session->left = escape != NULL;
}

static void give_input(Session *session) {
    ssize_t n = write(session->terminal, session->typed, session->n_typed);

    if (n > 0)
        memmove(session->typed, session->typed + n, session->n_typed -= (size_t)n);
}

static int show_output(Session *session) {
    char bytes[CHUNK_SIZE];
    ssize_t n = read(session->terminal, bytes, sizeof(bytes));

    session->guest_ended = is_end(n);
    return n > 0 ? fd_write_all(STDOUT_FILENO, bytes, (size_t)n) : 0;
}

static int relay(Session *session) {
    int r = 0;

    while (r == 0 && !session->left && !session->guest_ended && !interrupted()) {
        /* A pipe waits for a guest that is slow. A keyboard is always read, so that the escape works. */
        bool reading = !session->input_ended && (session->interactive || session->n_typed == 0);
        struct pollfd fds[] = {
            {reading ? STDIN_FILENO : -1, POLLIN, 0},
            {session->terminal, (short)(POLLIN | (session->n_typed > 0 ? POLLOUT : 0)), 0}};

        if (poll(fds, ELEMENTSOF(fds), POLL_MSEC) < 0 && errno != EINTR)
            return -errno;
        if (fds[0].revents)
            take_input(session);
        if (session->n_typed > 0)
            give_input(session);
        if (fds[1].revents & ~POLLOUT)
            r = show_output(session);
    }
    return r;
}

/* Runs this command on the other host, whose shell must take the guest's name as one word. */
static int hand_over_to_ssh(const char *guest, Error *error) {
    _cleanup_(string_list_done) StringList pieces = {0};
    _cleanup_free_ char *copy = strdup(guest);

    for (char *rest = copy, *piece; (piece = strsep(&rest, "'"));)
        string_list_add(&pieces, piece);

    _cleanup_free_ char *quoted = copy && !pieces.failed ? string_list_join(&pieces, "'\\''") : NULL;
    _cleanup_free_ char *command = quoted ? text_format("nsevctl console -- '%s'", quoted) : NULL;
    _cleanup_free_ char *address = text_format("ssh://%s", host_option.value);
    if (!command || !address)
        return -ENOMEM;
    execlp("ssh", "ssh", isatty(STDIN_FILENO) ? "-t" : "-T", "-e", "none", address, command, NULL);
    return fault(error, -errno, "cannot run ssh");
}

static int command_console(char **operands, _unused_ json_t **ret, Error *error) {
    _cleanup_close_ int terminal = -1;
    struct termios before, raw;

    int r = json_option.value
                ? refuse(error, REFUSAL_INVALID, "a console's output is not JSON; leave --json out")
                : client_check_host(error);
    if (r == 0)
        r = host_option.value ? hand_over_to_ssh(operands[0], error)
                              : client_open_console(operands[0], &terminal, error);
    if (r != 0)
        return r;
    client_disconnect();

    Session session = {terminal, .interactive = tcgetattr(STDIN_FILENO, &before) == 0};
    interrupt_catch();
    if (session.interactive) {
        raw = before;
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
        fputs("Connected to the guest's console. Press Ctrl+] to leave.\r\n", stderr);
    }
    r = relay(&session);
    if (session.interactive) {
        tcsetattr(STDIN_FILENO, TCSADRAIN, &before);
        fputs(session.guest_ended ? "\nThe guest has stopped.\n" : "\n", stderr);
    }
    return r < 0 && r != -EPIPE ? fault(error, r, "cannot relay the console") : 0;
}

const Command console_commands[] = {
    {"console", "GUEST",
     "Connect to a guest's serial console\nThe host can read and change all that passes. Ctrl+] leaves.",
     OPTION_LIST(&host_option), command_console, NULL},
    {0},
};
