/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/libvirt/definition-watch.h"

#include <sys/inotify.h>

#include "daemon/core/log.h"
#include "daemon/core/sync.h"

static void note_file(Core *core, char *file) {
    _cleanup_(error_done) Error ignored = {0};
    char *suffix = strrchr(file, '.');
    Guest guest;

    if (!streq_ptr(suffix, ".xml"))
        return;
    *suffix = '\0';
    if (ledger_find_named_guest(core->ledger, file, &guest, &ignored) == 0)
        sync_request(core, &guest.uuid, ADMIT_STORED_DEFINITION);
}

static void on_readable(_unused_ struct ev_loop *loop, ev_io *watcher, _unused_ int events) {
    _Alignas(struct inotify_event) char buffer[4096];
    ssize_t size = read(watcher->fd, buffer, sizeof(buffer));

    for (ssize_t at = 0; at < size;) {
        struct inotify_event *event = (struct inotify_event *)(buffer + at);

        if (event->mask & IN_Q_OVERFLOW)
            ((Core *)watcher->data)->comparison_due = true;
        else if (event->len > 0)
            note_file(watcher->data, event->name);
        at += (ssize_t)(sizeof(*event) + event->len);
    }
}

int definition_watch_start(Core *core, ev_io *watcher, Error *error) {
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (fd < 0)
        return fault(error, -errno, "cannot watch libvirt's definitions");
    ev_io_init(watcher, on_readable, fd, EV_READ);
    /* This goes before the bus, so that 'nsevctl show' after an edit waits for the edit's sync. */
    ev_set_priority(watcher, 1);
    watcher->data = core;
    ev_io_start(core->loop, watcher);
    return 0;
}

/* libvirt writes a new file, and renames it. */
void definition_watch_renew(ev_io *watcher) {
    const char *directory = target_hypervisor(((Core *)watcher->data)->target)->driver->definitions_dir;

    if (inotify_add_watch(watcher->fd, directory, IN_MOVED_TO) < 0)
        log_warning("cannot watch %s, so some edits may show late: %s", directory, strerror(errno));
}

void definition_watch_stop(Core *core, ev_io *watcher) {
    if (!ev_is_active(watcher))
        return;
    ev_io_stop(core->loop, watcher);
    close(watcher->fd);
}
