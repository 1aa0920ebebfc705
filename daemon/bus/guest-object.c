/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* org.nsev.Guest1: an object for each guest, read from the ledger when asked for. */

#include <ctype.h>

#include "daemon/bus/methods.h"
#include "daemon/bus/objects.h"
#include "daemon/status.h"
#include "lib/base/bus-json.h"
#include "lib/base/paths.h"

bool bus_guest_from_path(const char *path, Uuid *ret) {
    _cleanup_free_ char *text = NULL;

    return sd_bus_path_decode(path, NSEV_BUS_GUEST_PATH, &text) > 0 && uuid_parse(text, ret);
}

char *bus_guest_path(const Uuid *uuid) {
    char *path = NULL;

    sd_bus_path_encode(NSEV_BUS_GUEST_PATH, uuid->text, &path);
    return path;
}

static int find_by_path(Manager *manager, const char *path, Guest *ret, Error *error) {
    Uuid uuid;

    return bus_guest_from_path(path, &uuid) ? ledger_find_guest(manager->ledger, uuid.text, ret, error)
                                            : REFUSAL_NOT_FOUND;
}

static int find_object(_unused_ sd_bus *bus, const char *path, _unused_ const char *interface, void *manager,
                       void **ret_found, _unused_ sd_bus_error *bus_error) {
    _cleanup_(error_done) Error error = {0};
    Guest guest;

    int r = find_by_path(manager, path, &guest, &error);
    *ret_found = manager;
    return r < 0 ? r : r == 0;
}

static int add_path(const Guest *guest, void *paths, _unused_ Error *error) {
    _cleanup_free_ char *path = bus_guest_path(&guest->uuid);

    if (!path)
        return -ENOMEM;
    string_list_add(paths, path);
    return 0;
}

static int list_objects(_unused_ sd_bus *bus, _unused_ const char *prefix, void *userdata, char ***ret_paths,
                        _unused_ sd_bus_error *bus_error) {
    _cleanup_(string_list_done) StringList paths = {0};
    _cleanup_(error_done) Error error = {0};
    Manager *manager = userdata;

    int r = ledger_list_guests(manager->ledger, add_path, &paths, &error);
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

/* The member of Show's result that a property stands for. */
static const char *member_of(const char *property, char key[static 32]) {
    size_t i = 0;

    if (streq(property, "MemoryKiB"))
        return "memory_kib";
    for (; property[i] && i < 31; i++)
        key[i] = (char)tolower((unsigned char)property[i]);
    key[i] = '\0';
    return key;
}

static int get_property(_unused_ sd_bus *bus, const char *path, _unused_ const char *interface,
                        const char *property, sd_bus_message *reply, void *manager,
                        _unused_ sd_bus_error *bus_error) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *status = NULL;
    char buffer[32];
    Guest guest;

    int r = find_by_path(manager, path, &guest, &error);
    if (r == 0)
        r = status_of_guest(manager, &(Caller){0}, &guest, &status, &error);
    if (r != 0)
        return r < 0 ? r : -ENOENT;

    const char *key = member_of(property, buffer);
    return bus_append_json_member(reply, key, json_object_get(status, key));
}

static const sd_bus_vtable guest_vtable[] = {
    SD_BUS_VTABLE_START(0),
    SD_BUS_PROPERTY("UUID", "s", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Name", "s", get_property, 0, 0),
    SD_BUS_PROPERTY("Tenant", "s", get_property, 0, 0),
    SD_BUS_PROPERTY("State", "s", get_property, 0, 0),
    SD_BUS_PROPERTY("Mechanism", "s", get_property, 0, 0),
    SD_BUS_PROPERTY("Variant", "s", get_property, 0, 0),
    SD_BUS_PROPERTY("Evidence", "s", get_property, 0, 0),
    SD_BUS_PROPERTY("Protection", "a{sv}", get_property, 0, 0),
    SD_BUS_PROPERTY("MemoryKiB", "x", get_property, 0, 0),
    SD_BUS_PROPERTY("VCPUs", "x", get_property, 0, 0),
    SD_BUS_PROPERTY("GPA", "aa{sv}", get_property, 0, 0),
    METHOD("Start", SD_BUS_NO_ARGS, bus_method_guest_job),
    METHOD("Stop", SD_BUS_ARGS("b", force, "u", timeout_sec), bus_method_guest_job),
    METHOD("Delete", SD_BUS_ARGS("b", force), bus_method_guest_job),
    SD_BUS_VTABLE_END,
};

int bus_add_guest_objects(sd_bus *bus, Manager *manager) {
    int r = sd_bus_add_fallback_vtable(bus, NULL, NSEV_BUS_GUEST_PATH, NSEV_BUS_GUEST_INTERFACE, guest_vtable,
                                       find_object, manager);

    return r < 0 ? r : sd_bus_add_node_enumerator(bus, NULL, NSEV_BUS_GUEST_PATH, list_objects, manager);
}
