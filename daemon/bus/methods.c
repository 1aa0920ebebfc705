/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* docs/dbus.md describes these methods, and a test checks that it matches this table. */

#include "daemon/bus/handlers.h"

#define ENTRY(name, arguments, result)                                                          \
    .entry = SD_BUS_METHOD_WITH_ARGS(name, SD_BUS_ARGS(arguments), SD_BUS_RESULT(result), NULL, \
                                     SD_BUS_VTABLE_UNPRIVILEGED)
#define ARGS SD_BUS_ARGS
#define METHOD(name, arguments, who, waits, ...)                                                        \
    {ENTRY(name, ARGS(arguments), ARGS("a{sv}", result)), .access = ACCESS_##who, .wait = WAIT_##waits, \
     .handler = __VA_ARGS__}

#define NONE SD_BUS_NO_ARGS
#define DOMAIN "s", xml, "a{ss}", options
#define GUEST "s", guest
#define LAUNCH GUEST, "t", launch
#define UPLOAD "s", tenant, "s", name
#define STOP "b", force, "u", timeout_sec
#define LARGE .weight = MIB / 5

/* clang-format off */
const Method manager_methods[] = {
    METHOD("Plan",         ARGS(DOMAIN),                    ANYBODY, NONE,    method_plan, .flags = READ_XML),
    METHOD("Render",       ARGS(DOMAIN),                    ANYBODY, NONE,    method_plan, .flags = READ_XML | AS_DEFINITION),
    METHOD("Define",       ARGS(DOMAIN),                    GUESTS,  JOB,     method_create, .flags = KEEP_XML | AS_DEFINITION),
    METHOD("Create",       ARGS(DOMAIN),                    GUESTS,  JOB,     method_create, .flags = KEEP_XML),
    METHOD("CreatePaused", ARGS(DOMAIN),                    GUESTS,  JOB,     method_create, .flags = KEEP_XML | PAUSED),
    METHOD("Reserve",      ARGS(DOMAIN, "u", lifetime_sec), GUESTS,  NONE,    method_reserve),
    METHOD("ReserveStanding", ARGS(DOMAIN),                 ROOT,    NONE,    method_reserve, .flags = STANDING),
    METHOD("Renew",        ARGS(GUEST, "u", lifetime_sec),  GUESTS,  BRIEFLY, method_renew, .flags = FIND_OWN),
    METHOD("Start",        ARGS(GUEST),                     GUESTS,  JOB,     method_start, .flags = FIND_OWN),
    METHOD("StartPaused",  ARGS(GUEST),                     GUESTS,  JOB,     method_start, .flags = FIND_OWN | PAUSED),
    METHOD("QueueStart",   ARGS(GUEST),                     GUESTS,  BRIEFLY, method_start, .flags = FIND_OWN | QUEUED),
    METHOD("Stop",         ARGS(GUEST, STOP),               GUESTS,  JOB,     method_stop, .flags = FIND_OWN | STRICTLY),
    METHOD("QueueStop",    ARGS(GUEST, STOP),               GUESTS,  BRIEFLY, method_stop, .flags = FIND_OWN | STRICTLY | QUEUED),
    METHOD("Delete",       ARGS(GUEST, "b", force),         GUESTS,  JOB,     method_delete),
    METHOD("SetAutostart", ARGS(GUEST, "b", enable),        GUESTS,  JOB,     method_set_autostart, .flags = FIND_OWN),
    METHOD("Reboot",       ARGS(GUEST, "b", force),         GUESTS,  JOB,     method_reboot, .flags = FIND_OWN | STRICTLY),
    METHOD("SetRequest",   ARGS(GUEST, "a{ss}", options, "b", change_firmware, "b", dry_run), GUESTS, JOB, method_set_request, .flags = FIND_OWN | STRICTLY),
    {ENTRY("OpenConsole",  ARGS(GUEST), ARGS("h", terminal)), ACCESS_GUESTS, WAIT_JOB, .handler = method_open_console, .flags = FIND_OWN},

    /* These need root, because they act on unmanaged domains, which no tenant may touch. */
    METHOD("ListDomains",  ARGS(NONE),                      ROOT,    JOB,     method_list_domains),
    METHOD("Adopt",        ARGS("s", uuid, "a{ss}", options, "b", change_firmware, "b", dry_run), ROOT, NONE, method_adopt),
    METHOD("Disown",       ARGS("s", uuid, "b", dry_run),   ROOT,    NONE,    method_adopt, .flags = REVERSED),

    /* Even reading a launch needs authorization, as a kernel command line may hold a tenant's secrets. */
    METHOD("GetPlatform",  ARGS(NONE),                      GUESTS,  JOB,     method_get_platform, .limit = 2),
    METHOD("GetLaunch",    ARGS(LAUNCH),                    GUESTS,  STATUS,  method_get_launch, .flags = FIND_OWN),
    METHOD("GetEvidence",  ARGS(LAUNCH, "s", nonce),        GUESTS,  PROOF,   method_get_evidence, .flags = FIND_OWN, .limit = 32),
    METHOD("InjectSecret", ARGS(LAUNCH, "s", header, "s", payload), GUESTS, JOB, method_inject_secret, .flags = FIND_OWN),
    METHOD("Resume",       ARGS(LAUNCH),                    GUESTS,  JOB,     method_resume, .flags = FIND_OWN),
    METHOD("AskGuest",     ARGS(LAUNCH, "s", message, "s", nonce), GUESTS, PROOF, method_ask_guest, .flags = FIND_OWN, .limit = 32, .user_limit = 2),

    METHOD("ListFiles",    ARGS("s", tenant),               GUESTS,  NONE,    method_list_files, LARGE),
    METHOD("Upload",       ARGS(UPLOAD, "t", size, "t", offset, "ay", data), GUESTS, NONE, method_upload),
    METHOD("CreateFile",   ARGS(UPLOAD, "t", size),         GUESTS,  NONE,    method_create_file),
    METHOD("RemoveFile",   ARGS(UPLOAD),                    GUESTS,  NONE,    method_remove_file),

    METHOD("List",         ARGS(NONE),                      ANYBODY, STATUS,  method_list, LARGE),
    METHOD("ListPage",     ARGS("s", cursor, "u", limit),   ANYBODY, STATUS,  method_list_page, LARGE),
    METHOD("CountGuests",  ARGS(NONE),                      ANYBODY, STATUS,  method_count_guests, LARGE),
    METHOD("Show",         ARGS(GUEST),                     ANYBODY, STATUS,  method_show, .flags = FIND_ANY),
    METHOD("Explain",      ARGS(GUEST),                     ANYBODY, STATUS,  method_explain, LARGE),
    METHOD("Capacity",     ARGS(NONE),                      ANYBODY, STATUS,  method_capacity, LARGE),
    METHOD("GetUsage",     ARGS("s", tenant),               ANYBODY, STATUS,  method_get_usage, .limit = 32, .user_limit = 2),
    METHOD("Events",       ARGS("t", after),                ANYBODY, STATUS,  method_events, LARGE),
    METHOD("GetJob",       ARGS("t", job),                  ANYBODY, STATUS,  method_get_job),
    {ENTRY("GetGuest",     ARGS(GUEST), ARGS("o", path)),   ACCESS_ANYBODY, WAIT_BRIEFLY, .handler = method_get_guest, .flags = FIND_ANY},

    METHOD("Cordon",       ARGS("s", reason),               HOST,    NONE,    method_cordon),
    METHOD("Uncordon",     ARGS(NONE),                      HOST,    NONE,    method_cordon),
    METHOD("Drain",        ARGS("s", reason, "u", timeout_sec), HOST, NONE,   method_drain),
    METHOD("ForceDrain",   ARGS("s", reason, "u", timeout_sec), HOST, NONE,   method_drain, .flags = FORCED),
    METHOD("Undrain",      ARGS(NONE),                      HOST,    JOB,     method_undrain),
    METHOD("Reload",       ARGS(NONE),                      HOST,    NONE,    method_reload),
    METHOD("Reconcile",    ARGS(NONE),                      HOST,    JOB,     method_reconcile),
    METHOD("Forecast",     ARGS(GUEST),                     HOST,    JOB,     method_forecast, .flags = FIND_ANY, .limit = 2),
    METHOD("TryPolicy",    ARGS("s", policy),               HOST,    JOB,     method_try_policy),
    {.handler = NULL},
};

const Method guest_methods[] = {
    METHOD("Start",        ARGS(NONE),                      GUESTS,  JOB,     method_start, .flags = FIND_OWN),
    METHOD("Stop",         ARGS(STOP),                      GUESTS,  JOB,     method_stop, .flags = FIND_OWN | STRICTLY),
    METHOD("Reboot",       ARGS("b", force),                GUESTS,  JOB,     method_reboot, .flags = FIND_OWN | STRICTLY),
    METHOD("Delete",       ARGS("b", force),                GUESTS,  JOB,     method_delete),
    {.handler = NULL},
};
/* clang-format on */
