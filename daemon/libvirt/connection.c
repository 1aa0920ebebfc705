/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/libvirt/connection.h"

#include <libvirt/libvirt-qemu.h>

#include "daemon/libvirt/failure.h"

#define KEEPALIVE_INTERVAL_SEC 5
#define KEEPALIVE_MISSES 6

void announcements_done(Announcements *announcements) {
    string_list_done(&announcements->changed);
    string_list_done(&announcements->rebooted);
    string_list_done(&announcements->reset);
}

Announcements connection_take_announcements(Connection *connection) {
    pthread_mutex_lock(&connection->lock);
    Announcements taken = connection->announcements;
    connection->announcements = (Announcements){0};
    pthread_mutex_unlock(&connection->lock);
    return taken;
}

virConnectPtr connection_borrow(Connection *connection) {
    pthread_mutex_lock(&connection->lock);
    virConnectPtr handle = connection->handle;
    if (handle)
        virConnectRef(handle); /* only increments a count, so it cannot block */
    pthread_mutex_unlock(&connection->lock);
    return handle;
}

static void note(Connection *connection, StringList *uuids, virDomainPtr domain) {
    char uuid[VIR_UUID_STRING_BUFLEN];

    if (virDomainGetUUIDString(domain, uuid) < 0)
        return;
    pthread_mutex_lock(&connection->lock);
    if (!string_list_contains(uuids, uuid))
        string_list_add(uuids, uuid);
    pthread_mutex_unlock(&connection->lock);
    ev_async_send(connection->loop, connection->wakeup);
}

static void note_change(Connection *connection, virDomainPtr domain) {
    note(connection, &connection->announcements.changed, domain);
}

static void on_device(_unused_ virConnectPtr handle, virDomainPtr domain, _unused_ const char *alias,
                      void *connection) {
    note_change(connection, domain);
}

/* Watches QEMU's events, because libvirt's cannot distinguish a reboot that ends QEMU from a power-off. */
static void on_qemu_event(_unused_ virConnectPtr handle, virDomainPtr domain, const char *event,
                          _unused_ long long seconds, _unused_ unsigned micros, const char *details,
                          void *userdata) {
    Connection *connection = userdata;

    if (streq(event, "RESET"))
        note(connection, &connection->announcements.reset, domain);
    else if (details && (strstr(details, "\"guest-reset\"") || strstr(details, "\"host-qmp-system-reset\"")))
        note(connection, &connection->announcements.rebooted, domain);
}

static int on_lifecycle(_unused_ virConnectPtr handle, virDomainPtr domain, _unused_ int event,
                        _unused_ int detail, void *connection) {
    note_change(connection, domain);
    return 0;
}

static void on_metadata(_unused_ virConnectPtr handle, virDomainPtr domain, _unused_ int type,
                        _unused_ const char *uri, void *connection) {
    note_change(connection, domain);
}

static void on_close(virConnectPtr handle, _unused_ int reason, void *userdata) {
    Connection *connection = userdata;

    pthread_mutex_lock(&connection->lock);
    connection->announcements.lost |= handle == connection->handle;
    pthread_mutex_unlock(&connection->lock);
    ev_async_send(connection->loop, connection->wakeup);
}

void connection_close(Connection *connection) {
    pthread_mutex_lock(&connection->lock);
    virConnectPtr handle = TAKE_PTR(connection->handle);
    pthread_mutex_unlock(&connection->lock);

    if (!handle)
        return;
    for (size_t i = 0; i < ELEMENTSOF(connection->callback_ids); i++)
        if (connection->callback_ids[i] >= 0)
            virConnectDomainEventDeregisterAny(handle, connection->callback_ids[i]);
    if (connection->monitor_callback_id >= 0)
        virConnectDomainQemuMonitorEventDeregister(handle, connection->monitor_callback_id);
    virConnectUnregisterCloseCallback(handle, on_close);
    virConnectClose(handle);
}

static bool register_events(Connection *connection, virConnectPtr handle) {
    const struct {
        int id;
        virConnectDomainEventGenericCallback callback;
    } events[ELEMENTSOF(connection->callback_ids)] = {
        {VIR_DOMAIN_EVENT_ID_LIFECYCLE, VIR_DOMAIN_EVENT_CALLBACK(on_lifecycle)},
        {VIR_DOMAIN_EVENT_ID_METADATA_CHANGE, VIR_DOMAIN_EVENT_CALLBACK(on_metadata)},
        {VIR_DOMAIN_EVENT_ID_DEVICE_ADDED, VIR_DOMAIN_EVENT_CALLBACK(on_device)},
        {VIR_DOMAIN_EVENT_ID_DEVICE_REMOVED, VIR_DOMAIN_EVENT_CALLBACK(on_device)},
    };

    int id = 0;

    connection->monitor_callback_id = -1;
    if (connection->driver->has_qemu_monitor)
        id = connection->monitor_callback_id = virConnectDomainQemuMonitorEventRegister(
            handle, NULL, "^(SHUTDOWN|RESET)$", on_qemu_event, connection, NULL,
            VIR_CONNECT_DOMAIN_QEMU_MONITOR_EVENT_REGISTER_REGEX);
    for (size_t i = 0; i < ELEMENTSOF(events); i++)
        id = connection->callback_ids[i] =
            id < 0 ? -1
                   : virConnectDomainEventRegisterAny(handle, NULL, events[i].id, events[i].callback,
                                                      connection, NULL);
    return id >= 0;
}

int connection_reopen(Connection *connection, Error *error) {
    connection_close(connection);

    virConnectPtr handle = virConnectOpen(connection->uri);
    if (!handle)
        return virt_failure(NULL, error);
    pthread_mutex_lock(&connection->lock);
    connection->handle = handle;
    pthread_mutex_unlock(&connection->lock);

    if (register_events(connection, handle) &&
        virConnectRegisterCloseCallback(handle, on_close, connection, NULL) >= 0 &&
        virConnectSetKeepAlive(handle, KEEPALIVE_INTERVAL_SEC, KEEPALIVE_MISSES) >= 0)
        return 0;

    int r = virt_failure(NULL, error);
    connection_close(connection);
    return r;
}
