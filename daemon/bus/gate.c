/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/gate.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

#define CALLERS_REMEMBERED 64
#define QUESTIONS_MAX 64
#define QUESTIONS_PER_USER_MAX 8
#define QUESTION_TIMEOUT_USEC (300 * USEC_PER_SEC)
#define POLKIT_ALLOW_INTERACTION 1

#define USER_XML_SIZE_MAX (128 * (size_t)1024)
/* Limits on the memory that calls in progress may use. */
#define USER_BUDGET MIB
#define ALL_USERS_BUDGET (8 * MIB)
#define UNIDENTIFIED_BUDGET (4 * MIB) /* for each connection */

/* A status call must answer within a second. */
#define BRIEF_PATIENCE_SEC 0.7

typedef struct KnownCaller {
    char sender[32];
    Caller caller;
} KnownCaller;

static const char *const actions[] = {
    [ACCESS_GUESTS] = "org.nsev.manage-guests", [ACCESS_HOST] = "org.nsev.manage-host"};

#define FOREACH_OTHER(other, request)                                         \
    for (BusRequest *other = TAILQ_FIRST(&(request)->bus->requests); (other); \
         (other) = TAILQ_NEXT(other, link))                                   \
        if ((other) != (request))

static bool is_at_limit(const BusRequest *request) {
    const Method *method = request->method;
    unsigned all = 0, own = 0;

    FOREACH_OTHER (other, request)
        if (other->method == method && other->stage == STAGE_RUNNING) {
            all++;
            own += other->caller.uid == request->caller.uid;
        }
    return all >= method->limit ||
           (method->user_limit > 0 && !request->caller.privileged && own >= method->user_limit);
}

static int run(BusRequest *request) {
    unsigned flags = request->method->flags;

    if (request->method->limit > 0 && is_at_limit(request))
        return refuse(&request->error, REFUSAL_BUSY, "too many such calls are under way already; try again");
    request->stage = STAGE_RUNNING;

    int r = flags & (FIND_ANY | FIND_OWN) ? request_find_guest(request, flags) : 0;
    if (r != 0 || !(flags & (READ_XML | KEEP_XML)))
        return r != 0 ? r : request->method->handler(request);
    request->next = request->method->handler;
    submission_read(request->core, &request->submission);
    return 0;
}

static int wait_for_libvirt(BusRequest *request) {
    Wait wait = request->method->wait;

    request->stage = STAGE_WAITING;
    if (wait == WAIT_NONE)
        return run(request);
    return request_wait(request, wait >= WAIT_JOB ? JOB_PATIENCE_SEC : BRIEF_PATIENCE_SEC,
                        wait == WAIT_STATUS || wait == WAIT_PROOF, run);
}

static int on_polkit_answer(sd_bus_message *answer, void *userdata, _unused_ sd_bus_error *bus_error) {
    BusRequest *request = userdata;
    int allowed = false;

    if (sd_bus_message_is_method_error(answer, NULL))
        error_add(&request->error, "polkit could not be asked (%s)", sd_bus_message_get_error(answer)->name);
    else if (sd_bus_message_enter_container(answer, 'r', "bba{ss}") < 0 ||
             sd_bus_message_read(answer, "b", &allowed) < 0)
        allowed = false;

    if (allowed)
        request_run(request, wait_for_libvirt);
    else
        request_fail(request, refuse(&request->error, REFUSAL_NOT_AUTHORIZED,
                                     "not authorized; run this as root, or have polkit allow you %s",
                                     actions[request->method->access]));
    return 1;
}

/* Limits the calls that wait for polkit, which takes long if it asks a person for a password. */
static int ask_polkit(BusRequest *request) {
    _cleanup_(sd_bus_message_unrefp) sd_bus_message *call = NULL;
    sd_bus *bus = sd_bus_message_get_bus(request->message);
    size_t all = 0, own = 0;

    FOREACH_OTHER (other, request) {
        all += other->stage == STAGE_AUTHORIZING;
        own += other->stage == STAGE_AUTHORIZING && other->caller.uid == request->caller.uid;
    }
    if (all >= QUESTIONS_MAX || own >= QUESTIONS_PER_USER_MAX)
        return refuse(&request->error, REFUSAL_BUSY, "too many calls are waiting for polkit; try again");

    request->stage = STAGE_AUTHORIZING;
    request->slot = sd_bus_slot_unref(request->slot);

    int r = sd_bus_message_new_method_call(bus, &call, "org.freedesktop.PolicyKit1",
                                           "/org/freedesktop/PolicyKit1/Authority",
                                           "org.freedesktop.PolicyKit1.Authority", "CheckAuthorization");
    if (r >= 0)
        r = sd_bus_message_append(call, "(sa{sv})sa{ss}us", "system-bus-name", 1, "name", "s",
                                  sd_bus_message_get_sender(request->message),
                                  actions[request->method->access], 0,
                                  sd_bus_message_get_allow_interactive_authorization(request->message) > 0
                                      ? POLKIT_ALLOW_INTERACTION
                                      : 0,
                                  "");
    if (r >= 0)
        r = sd_bus_call_async(bus, &request->slot, call, on_polkit_answer, request, QUESTION_TIMEOUT_USEC);
    return r < 0 ? fault(&request->error, r, "cannot ask polkit") : 0;
}

static size_t cost_of(const BusRequest *request) {
    return sizeof(BusRequest) + request->size + request->method->weight;
}

static int check_budget(BusRequest *request) {
    size_t all = cost_of(request), own = all;

    if (request->arguments.xml && strlen(request->arguments.xml) > USER_XML_SIZE_MAX)
        return refuse(&request->error, REFUSAL_INVALID,
                      "%.1000s: larger than 128 KiB, the limit for users other than root",
                      request->submission.source);
    if (own > USER_BUDGET)
        return refuse(&request->error, REFUSAL_INVALID,
                      "the call is larger than 1 MiB, the limit for users other than root");
    FOREACH_OTHER (other, request)
        if (other->stage != STAGE_UNIDENTIFIED && other->stage != STAGE_JOB && !other->caller.privileged) {
            all += cost_of(other);
            own += other->caller.uid == request->caller.uid ? cost_of(other) : 0;
        }
    return all > ALL_USERS_BUDGET || own > USER_BUDGET
               ? refuse(&request->error, REFUSAL_BUSY,
                        "too many calls are under way; wait for their answers, and try again")
               : 0;
}

static int authorize(BusRequest *request) {
    Access access = request->method->access;

    if (request->caller.privileged)
        return wait_for_libvirt(request);
    if (access == ACCESS_ROOT)
        return refuse(&request->error, REFUSAL_NOT_AUTHORIZED, "only root may do this");

    int r = check_budget(request);
    return r != 0 ? r : access == ACCESS_ANYBODY ? wait_for_libvirt(request) : ask_polkit(request);
}

static const char *sender_of(const BusRequest *request) {
    return sd_bus_message_get_sender(request->message);
}

static bool awaits_identity_of(const BusRequest *request, const BusRequest *first) {
    return request->stage == STAGE_UNIDENTIFIED && streq(sender_of(request), sender_of(first)) &&
           sd_bus_message_get_bus(request->message) == sd_bus_message_get_bus(first->message);
}

static void remember(Bus *bus, const BusRequest *request) {
    if (sd_bus_message_get_bus(request->message) != bus->handle ||
        (!bus->callers && !(bus->callers = calloc(CALLERS_REMEMBERED, sizeof(KnownCaller)))))
        return;

    KnownCaller *place = &bus->callers[bus->next_caller++ % CALLERS_REMEMBERED];
    if (!TEXT_COPY(place->sender, sender_of(request)))
        place->sender[0] = '\0';
    place->caller = request->caller;
}

void gate_forget_callers(Bus *bus) {
    free(TAKE_PTR(bus->callers));
}

/* The caller is now known, so this call and later ones from its connection proceed, in order. */
static void end_identification(BusRequest *first, int r) {
    _cleanup_(sd_bus_message_unrefp) sd_bus_message *message = sd_bus_message_ref(first->message);
    const BusRequest model = {.message = message, .caller = first->caller};

    if (r == 0)
        remember(first->bus, first);
    for (BusRequest *request = first, *next; request; request = next) {
        for (next = TAILQ_NEXT(request, link); next && !awaits_identity_of(next, &model);)
            next = TAILQ_NEXT(next, link);
        request->caller = model.caller;
        if (r == 0)
            request_run(request, authorize);
        else
            request_fail(request, fault(&request->error, r, "cannot tell who is calling"));
    }
}

static int on_looked_up(BusRequest *request) {
    end_identification(request, 0);
    return 0;
}

static void look_up(Call *call) {
    caller_look_up(&((BusRequest *)call->userdata)->caller);
}

static int on_user_known(sd_bus_message *answer, void *userdata, _unused_ sd_bus_error *bus_error) {
    BusRequest *request = userdata;
    uint32_t uid = 0;

    int r = sd_bus_message_is_method_error(answer, NULL) ? -sd_bus_message_get_errno(answer)
                                                         : sd_bus_message_read(answer, "u", &uid);
    request->caller = (Caller){.uid = uid, .privileged = r > 0 && (uid == 0 || uid == geteuid())};
    if (r <= 0 || request->caller.privileged)
        end_identification(request, r > 0 ? 0 : r < 0 ? r : -EBADMSG);
    else
        request_call(request, (Call){.lane = LANE_ACCOUNTS, .work = look_up}, on_looked_up);
    return 1;
}

static int identify(BusRequest *request) {
    Bus *bus = request->bus;
    size_t unidentified = 0;

    int r = sender_of(request) ? arguments_read(request) : -ENOTCONN;
    if (r != 0)
        return r;
    for (size_t i = 0; bus->callers && i < CALLERS_REMEMBERED; i++)
        if (streq(bus->callers[i].sender, sender_of(request))) {
            request->caller = bus->callers[i].caller;
            return authorize(request);
        }

    FOREACH_OTHER (other, request)
        unidentified += awaits_identity_of(other, request) ? sizeof(BusRequest) + other->size : 0;
    if (unidentified > UNIDENTIFIED_BUDGET)
        return refuse(&request->error, REFUSAL_BUSY, "too many calls are under way; try again");
    if (unidentified == 0)
        r = sd_bus_call_method_async(bus->handle, &request->slot, "org.freedesktop.DBus",
                                     "/org/freedesktop/DBus", "org.freedesktop.DBus", "GetConnectionUnixUser",
                                     on_user_known, request, "s", sender_of(request));
    return MIN_OF(r, 0);
}

void gate_admit(Bus *bus, const Method *method, sd_bus_message *message) {
    BusRequest *request = malloc(sizeof(BusRequest));

    if (!request) {
        sd_bus_reply_method_errorf(message, result_to_error_name(-ENOMEM), "out of memory");
        return;
    }
    *request =
        (BusRequest){.bus = bus, .core = bus->core, .message = sd_bus_message_ref(message), .method = method};
    TAILQ_INSERT_TAIL(&bus->requests, request, link);
    request_run(request, identify);
}
