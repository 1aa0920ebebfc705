/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* org.nsev.Manager1. docs/dbus.md describes it, and a test holds the two together. */

#include "daemon/bus/methods.h"
#include "daemon/bus/objects.h"
#include "daemon/ledger/trail.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"

/* Callers who miss signals replay them, so a burst may be spread over several turns of the loop. */
#define SIGNALS_PER_TURN 256

static int get_property(_unused_ sd_bus *bus, _unused_ const char *path, _unused_ const char *interface,
                        const char *property, sd_bus_message *reply, void *manager,
                        _unused_ sd_bus_error *error) {
    if (streq(property, "Version"))
        return sd_bus_message_append(reply, "s", PACKAGE_VERSION);
    return sd_bus_message_append(reply, "b", ((Manager *)manager)->target.rehearse);
}

#define DOMAIN "s", xml, "a{ss}", options
#define GUEST "s", guest

/* clang-format off */
static const sd_bus_vtable manager_vtable[] = {
    SD_BUS_VTABLE_START(0),
    SD_BUS_PROPERTY("Version", "s", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Rehearsal", "b", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),

    METHOD("Plan", SD_BUS_ARGS(DOMAIN), bus_method_plan),
    METHOD("Render", SD_BUS_ARGS(DOMAIN), bus_method_plan),
    METHOD("Define", SD_BUS_ARGS(DOMAIN), bus_method_define),
    METHOD("Create", SD_BUS_ARGS(DOMAIN), bus_method_define),
    METHOD("Reserve", SD_BUS_ARGS(DOMAIN, "u", lifetime_sec), bus_method_reserve),

    METHOD("Renew", SD_BUS_ARGS(GUEST, "u", lifetime_sec), bus_method_guest_job),
    METHOD("Start", SD_BUS_ARGS(GUEST), bus_method_guest_job),
    METHOD("Stop", SD_BUS_ARGS(GUEST, "b", force, "u", timeout_sec), bus_method_guest_job),
    METHOD("Delete", SD_BUS_ARGS(GUEST, "b", force), bus_method_guest_job),
    METHOD("QueueStart", SD_BUS_ARGS(GUEST), bus_method_guest_job),
    METHOD("QueueStop", SD_BUS_ARGS(GUEST, "b", force, "u", timeout_sec), bus_method_guest_job),

    METHOD("GetPlatform", SD_BUS_NO_ARGS, bus_method_platform),
    METHOD("CreatePaused", SD_BUS_ARGS(DOMAIN), bus_method_define),
    METHOD("StartPaused", SD_BUS_ARGS(GUEST), bus_method_guest_job),
    METHOD("GetLaunch", SD_BUS_ARGS(GUEST, "t", launch), bus_method_launch),
    METHOD("GetEvidence", SD_BUS_ARGS(GUEST, "t", launch, "s", nonce), bus_method_evidence),
    METHOD("InjectSecret", SD_BUS_ARGS(GUEST, "t", launch, "s", header, "s", payload), bus_method_launch),
    METHOD("Resume", SD_BUS_ARGS(GUEST, "t", launch), bus_method_launch),

    METHOD("List", SD_BUS_NO_ARGS, bus_method_status),
    METHOD("CountGuests", SD_BUS_NO_ARGS, bus_method_status),
    METHOD("Show", SD_BUS_ARGS(GUEST), bus_method_status),
    METHOD("Explain", SD_BUS_ARGS(GUEST), bus_method_status),
    METHOD("Capacity", SD_BUS_NO_ARGS, bus_method_status),
    METHOD("Events", SD_BUS_ARGS("t", after), bus_method_status),
    METHOD("GetJob", SD_BUS_ARGS("t", job), bus_method_status),
    SD_BUS_METHOD_WITH_ARGS("GetGuest", SD_BUS_ARGS(GUEST), SD_BUS_RESULT("o", path), bus_method_get_guest,
                            SD_BUS_VTABLE_UNPRIVILEGED),

    METHOD("Cordon", SD_BUS_ARGS("s", reason), bus_method_host),
    METHOD("Uncordon", SD_BUS_NO_ARGS, bus_method_host),
    METHOD("Drain", SD_BUS_ARGS("s", reason, "u", timeout_sec), bus_method_host),
    METHOD("Reload", SD_BUS_NO_ARGS, bus_method_host),

    METHOD("Reconcile", SD_BUS_NO_ARGS, bus_method_reconcile),
    METHOD("Forecast", SD_BUS_ARGS(GUEST), bus_method_forecast),
    METHOD("TryPolicy", SD_BUS_ARGS("s", policy), bus_method_forecast),
    METHOD("ListDomains", SD_BUS_NO_ARGS, bus_method_list_domains),
    METHOD("Adopt", SD_BUS_ARGS("s", uuid, "a{ss}", options, "b", change_firmware, "b", dry_run), bus_method_adopt),
    METHOD("Disown", SD_BUS_ARGS("s", uuid, "b", dry_run), bus_method_adopt),

    SD_BUS_SIGNAL_WITH_ARGS("Event", SD_BUS_ARGS("t", sequence, "s", kind, "s", uuid, "s", name, "s", tenant), 0),
    SD_BUS_VTABLE_END,
};
/* clang-format on */

int bus_add_manager_object(sd_bus *bus, Manager *manager) {
    return sd_bus_add_object_vtable(bus, NULL, NSEV_BUS_PATH, NSEV_BUS_INTERFACE, manager_vtable, manager);
}

typedef struct Announcement {
    sd_bus *bus;
    uint64_t *last;
    size_t count;
} Announcement;

/* Anybody can hear a signal, so it leaves out the detail, which may quote a tenant's XML. */
static int announce(const Event *event, void *userdata) {
    Announcement *announcement = userdata;
    _cleanup_free_ char *name = text_escape(event->name);

    sd_bus_emit_signal(announcement->bus, NSEV_BUS_PATH, NSEV_BUS_INTERFACE, "Event", "tssss",
                       event->sequence, event->kind, event->uuid, name, event->tenant);
    *announcement->last = event->sequence;
    announcement->count++;
    return 0;
}

bool bus_announce_events(sd_bus *bus, Manager *manager) {
    Announcement announcement = {bus, &manager->announced_sequence, 0};
    _cleanup_(error_done) Error ignored = {0};

    trail_list(manager->ledger, manager->announced_sequence, SIGNALS_PER_TURN, announce, &announcement,
               &ignored);
    return announcement.count == SIGNALS_PER_TURN;
}
