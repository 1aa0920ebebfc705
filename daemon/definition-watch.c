/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/definition-watch.h"

#include <sys/inotify.h>

#include "daemon/log.h"
#include "daemon/reconcile.h"
#include "daemon/sync.h"
#include "lib/base/paths.h"

static void note_file(Manager *manager, char *file) {
    _cleanup_(error_done) Error ignored = {0};
    char *suffix = strrchr(file, '.');
    Guest guest;

    if (!streq_ptr(suffix, ".xml"))
        return;
    *suffix = '\0';
    if (ledger_find_guest(manager->ledger, file, &guest, &ignored) == 0)
        sync_request(manager, &guest.uuid, ADMIT_STORED_DEFINITION);
}

static void on_readable(_unused_ struct ev_loop *loop, ev_io *watcher, _unused_ int events) {
    _Alignas(struct inotify_event) char buffer[4096];
    ssize_t size = read(watcher->fd, buffer, sizeof(buffer));

    for (ssize_t at = 0; at < size;) {
        struct inotify_event *event = (struct inotify_event *)(buffer + at);

        if (event->mask & IN_Q_OVERFLOW)
            reconcile_later(watcher->data);
        else if (event->len > 0)
            note_file(watcher->data, event->name);
        at += (ssize_t)(sizeof(*event) + event->len);
    }
}

int definition_watch_start(Manager *manager, Error *error) {
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (fd < 0)
        return fault(error, -errno, "cannot watch libvirt's definitions");
    ev_io_init(&manager->definition_watcher, on_readable, fd, EV_READ);
    /* Ahead of the bus, so that 'nsevctl show' after an edit waits for its sync. */
    ev_set_priority(&manager->definition_watcher, 1);
    manager->definition_watcher.data = manager;
    ev_io_start(manager->loop, &manager->definition_watcher);
    return 0;
}

/* libvirt writes a new file, and renames it. */
void definition_watch_renew(Manager *manager) {
    if (inotify_add_watch(manager->definition_watcher.fd, LIBVIRT_DEFINITIONS_DIR, IN_MOVED_TO) < 0)
        log_warning("cannot watch " LIBVIRT_DEFINITIONS_DIR ", so some edits may show late: %s",
                    strerror(errno));
}

void definition_watch_stop(Manager *manager) {
    if (!ev_is_active(&manager->definition_watcher))
        return;
    ev_io_stop(manager->loop, &manager->definition_watcher);
    close(manager->definition_watcher.fd);
}
