/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/objects.h"

#include "daemon/bus/gate.h"
#include "daemon/bus/handlers.h"
#include "daemon/core/status.h"
#include "daemon/ledger/events.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"

/* Spreads a burst of signals over several turns of the loop. Callers can replay any that they miss. */
#define SIGNALS_PER_TURN 256

#define DEFINE_GETTER(name)                                                                             \
    static int name(_unused_ sd_bus *handle, _unused_ const char *path, _unused_ const char *interface, \
                    _unused_ const char *property, sd_bus_message *reply, _unused_ void *bus,           \
                    _unused_ sd_bus_error *bus_error)

DEFINE_GETTER(get_version) {
    return sd_bus_message_append(reply, "s", PACKAGE_VERSION);
}

DEFINE_GETTER(get_rehearsal) {
    return sd_bus_message_append(reply, "b", ((Bus *)bus)->core->options.rehearse);
}

static int find_by_path(Bus *bus, const char *path, Guest *ret) {
    _cleanup_(error_done) Error ignored = {0};
    Uuid uuid;

    return guest_from_path(path, &uuid) ? ledger_find_guest(bus->core->ledger, &uuid, ret, &ignored)
                                        : REFUSAL_NOT_FOUND;
}

#define DEFINE_GUEST_GETTER(name, put, value)                                                  \
    DEFINE_GETTER(name) {                                                                      \
        _cleanup_(guest_status_done) GuestStatus status = {0};                                 \
        _cleanup_(error_done) Error ignored = {0};                                             \
        Writer writer = {reply, 0};                                                            \
        Guest guest;                                                                           \
                                                                                               \
        if (find_by_path(bus, path, &guest) != 0 ||                                            \
            status_of_guest(((Bus *)bus)->core, &(Caller){0}, &guest, &status, &ignored) != 0) \
            return -ENOENT;                                                                    \
        put(&writer, NULL, value);                                                             \
        return writer.result;                                                                  \
    }

DEFINE_GUEST_GETTER(get_uuid, put_string, guest.uuid.text)
DEFINE_GUEST_GETTER(get_name, put_string, guest.name)
DEFINE_GUEST_GETTER(get_tenant, put_string, guest.tenant)
DEFINE_GUEST_GETTER(get_state, put_string, guest_state_names[status.state])
DEFINE_GUEST_GETTER(get_mechanism, put_string, mechanism_names[guest.protection.choice.mechanism])
DEFINE_GUEST_GETTER(get_variant, put_string, variant_names[guest.protection.choice.variant])
DEFINE_GUEST_GETTER(get_evidence, put_string, status.evidence)
DEFINE_GUEST_GETTER(get_protection, put_protection, status.protection)
DEFINE_GUEST_GETTER(get_memory, put_number, guest.memory_kib)
DEFINE_GUEST_GETTER(get_vcpus, put_number, guest.vcpus)
DEFINE_GUEST_GETTER(get_ranges, put_ranges, &status.ranges)

static const sd_bus_vtable manager_members[] = {
    SD_BUS_VTABLE_START(0),
    SD_BUS_PROPERTY("Version", "s", get_version, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Rehearsal", "b", get_rehearsal, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_SIGNAL_WITH_ARGS("Event", SD_BUS_ARGS("t", sequence, "s", kind, "s", uuid, "s", name, "s", tenant),
                            0),
};

static const sd_bus_vtable guest_members[] = {
    SD_BUS_VTABLE_START(0),
    SD_BUS_PROPERTY("UUID", "s", get_uuid, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Name", "s", get_name, 0, 0),
    SD_BUS_PROPERTY("Tenant", "s", get_tenant, 0, 0),
    SD_BUS_PROPERTY("State", "s", get_state, 0, 0),
    SD_BUS_PROPERTY("Mechanism", "s", get_mechanism, 0, 0),
    SD_BUS_PROPERTY("Variant", "s", get_variant, 0, 0),
    SD_BUS_PROPERTY("Evidence", "s", get_evidence, 0, 0),
    SD_BUS_PROPERTY("Protection", "a{sv}", get_protection, 0, 0),
    SD_BUS_PROPERTY("MemoryKiB", "x", get_memory, 0, 0),
    SD_BUS_PROPERTY("VCPUs", "x", get_vcpus, 0, 0),
    SD_BUS_PROPERTY("GPA", "aa{sv}", get_ranges, 0, 0),
};

static int on_call(sd_bus_message *message, void *bus, _unused_ sd_bus_error *bus_error) {
    const Method *method =
        streq(sd_bus_message_get_path(message), NSEV_BUS_PATH) ? manager_methods : guest_methods;

    while (!streq(method->entry.x.method.member, sd_bus_message_get_member(message)))
        method++;
    gate_admit(bus, method, message);
    return 1;
}

static sd_bus_vtable *make_vtable(const sd_bus_vtable *members, size_t n_members, const Method *methods) {
    size_t n_methods = 0;

    while (methods[n_methods].handler)
        n_methods++;

    sd_bus_vtable *vtable = calloc(n_members + n_methods + 1, sizeof(sd_bus_vtable));
    if (!vtable)
        return NULL;
    memcpy(vtable, members, n_members * sizeof(sd_bus_vtable));
    for (size_t i = 0; i < n_methods; i++) {
        vtable[n_members + i] = methods[i].entry;
        vtable[n_members + i].x.method.handler = on_call;
    }
    vtable[n_members + n_methods] = (sd_bus_vtable)SD_BUS_VTABLE_END;
    return vtable;
}

static int find_object(_unused_ sd_bus *handle, const char *path, _unused_ const char *interface, void *bus,
                       void **ret_found, _unused_ sd_bus_error *bus_error) {
    Guest guest;

    int r = find_by_path(bus, path, &guest);
    *ret_found = bus;
    return r < 0 ? r : r == 0;
}

static int add_path(const Guest *guest, void *paths, _unused_ Error *error) {
    _cleanup_free_ char *path = guest_path(&guest->uuid);

    if (!path)
        return -ENOMEM;
    string_list_add(paths, path);
    return 0;
}

/* Introspection bypasses the limits in gate.c and anybody may use it, so it needs its own limit. */
#define OBJECTS_LISTED_MAX 256

static int list_objects(_unused_ sd_bus *handle, _unused_ const char *prefix, void *bus, char ***ret_paths,
                        _unused_ sd_bus_error *bus_error) {
    _cleanup_(string_list_done) StringList paths = {0};
    _cleanup_(error_done) Error error = {0};

    int r =
        ledger_list_guests(((Bus *)bus)->core->ledger, NULL, OBJECTS_LISTED_MAX, add_path, &paths, &error);
    if (r < 0)
        return r;

    char **terminated = paths.failed ? NULL : reallocarray(paths.items, paths.count + 1, sizeof(char *));
    if (!terminated)
        return -ENOMEM;
    terminated[paths.count] = NULL;
    *ret_paths = terminated;
    paths = (StringList){0};
    return 0;
}

int objects_add(Bus *bus) {
    if (!bus->manager_vtable)
        bus->manager_vtable = make_vtable(manager_members, ELEMENTSOF(manager_members), manager_methods);
    if (!bus->guest_vtable)
        bus->guest_vtable = make_vtable(guest_members, ELEMENTSOF(guest_members), guest_methods);
    if (!bus->manager_vtable || !bus->guest_vtable)
        return -ENOMEM;

    int r = sd_bus_add_object_vtable(bus->handle, NULL, NSEV_BUS_PATH, NSEV_BUS_INTERFACE,
                                     bus->manager_vtable, bus);
    if (r >= 0)
        r = sd_bus_add_fallback_vtable(bus->handle, NULL, NSEV_BUS_GUEST_PATH, NSEV_BUS_GUEST_INTERFACE,
                                       bus->guest_vtable, find_object, bus);
    return r < 0 ? r : sd_bus_add_node_enumerator(bus->handle, NULL, NSEV_BUS_GUEST_PATH, list_objects, bus);
}

/* Anybody can hear a signal, so it leaves out the detail, which may quote a tenant's XML. */
static int announce(const Event *event, void *userdata) {
    _cleanup_free_ char *name = text_escape(event->name);
    Bus *bus = userdata;

    sd_bus_emit_signal(bus->handle, NSEV_BUS_PATH, NSEV_BUS_INTERFACE, "Event", "tssss", event->sequence,
                       event->kind, event->uuid, name, event->tenant);
    bus->announced_sequence = event->sequence;
    return 0;
}

bool objects_announce_events(Bus *bus) {
    _cleanup_(error_done) Error ignored = {0};
    uint64_t before = bus->announced_sequence;

    events_list(bus->core->ledger, before, SIGNALS_PER_TURN, announce, bus, &ignored);
    return bus->announced_sequence - before >= SIGNALS_PER_TURN;
}
