/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/authorize.h"

#include <pwd.h>
#include <stdio.h>

#include "daemon/bus/reply.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#define CALLERS_REMEMBERED 64
#define QUESTIONS_MAX 64
#define QUESTIONS_PER_USER_MAX 8
#define QUESTION_TIMEOUT_USEC (300 * USEC_PER_SEC)
#define POLKIT_ALLOW_INTERACTION 1

typedef struct Question {
    Manager *manager;
    sd_bus_message *request;
    sd_bus_slot *slot;
    RequestHandler handler;
    const char *action;
    uid_t uid;
} Question;

/* Lives as long as one connection to the bus, within which a unique name is never reused. */
struct Authority {
    struct {
        char sender[32];
        Caller caller;
    } known[CALLERS_REMEMBERED];
    size_t next_known;
    Question questions[QUESTIONS_MAX];
};

int authority_new(Authority **ret) {
    *ret = calloc(1, sizeof(Authority));
    return *ret ? 0 : -ENOMEM;
}

static void question_done(Question *question) {
    sd_bus_slot_unref(question->slot);
    sd_bus_message_unref(question->request);
    *question = (Question){0};
}

void authority_free(Authority *authority) {
    for (size_t i = 0; authority && i < QUESTIONS_MAX; i++)
        question_done(&authority->questions[i]);
    free(authority);
}

static int ask_bus(sd_bus_message *request, Caller *ret) {
    _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    uint32_t uid;

    int r = sd_bus_call_method(sd_bus_message_get_bus(request), "org.freedesktop.DBus",
                               "/org/freedesktop/DBus", "org.freedesktop.DBus", "GetConnectionUnixUser", NULL,
                               &reply, "s", sd_bus_message_get_sender(request));
    if (r >= 0)
        r = sd_bus_message_read(reply, "u", &uid);
    if (r < 0)
        return r;

    *ret = (Caller){.uid = uid, .privileged = uid == 0 || uid == geteuid()};
    if (ret->privileged)
        return 0;

    struct passwd entry, *user = NULL;
    char buffer[4096];
    getpwuid_r(uid, &entry, buffer, sizeof(buffer), &user);
    if (!user || !text_is_printable(user->pw_name) || !TEXT_COPY(ret->tenant, user->pw_name))
        snprintf(ret->tenant, sizeof(ret->tenant), "uid:%u", uid);
    return 0;
}

int bus_identify(Manager *manager, sd_bus_message *request, Caller *ret, Error *error) {
    Authority *authority = manager->authority;
    const char *sender = sd_bus_message_get_sender(request);

    /* A request can outlive its connection, and on the next one its sender's name is somebody else's. */
    if (!authority || !sender || sd_bus_is_open(sd_bus_message_get_bus(request)) <= 0)
        return fault(error, -ENOTCONN, "cannot tell who is calling");
    for (size_t i = 0; i < CALLERS_REMEMBERED; i++)
        if (streq(authority->known[i].sender, sender)) {
            *ret = authority->known[i].caller;
            return 0;
        }

    int r = ask_bus(request, ret);
    if (r < 0)
        return fault(error, r, "cannot tell who is calling");

    size_t place = authority->next_known++ % CALLERS_REMEMBERED;
    if (!TEXT_COPY(authority->known[place].sender, sender))
        authority->known[place].sender[0] = '\0';
    authority->known[place].caller = *ret;
    return 0;
}

static int on_polkit_answer(sd_bus_message *answer, void *userdata, _unused_ sd_bus_error *bus_error) {
    _cleanup_(error_done) Error error = {0};
    Question *question = userdata;
    int allowed = false;

    if (sd_bus_message_is_method_error(answer, NULL))
        error_add(&error, "polkit could not be asked (%s)", sd_bus_message_get_error(answer)->name);
    else if (sd_bus_message_enter_container(answer, 'r', "bba{ss}") < 0 ||
             sd_bus_message_read(answer, "b", &allowed) < 0)
        allowed = false;

    if (allowed)
        question->handler(question->manager, question->request);
    else
        bus_reply(question->request,
                  refuse(&error, REFUSAL_NOT_AUTHORIZED,
                         "not authorised; run this as root, or have polkit allow you %s", question->action),
                  NULL, &error);
    question_done(question);
    return 1;
}

static int ask_polkit(Question *question) {
    _cleanup_(sd_bus_message_unrefp) sd_bus_message *call = NULL;
    sd_bus *bus = sd_bus_message_get_bus(question->request);
    uint32_t flags = sd_bus_message_get_allow_interactive_authorization(question->request) > 0
                         ? POLKIT_ALLOW_INTERACTION
                         : 0;

    int r = sd_bus_message_new_method_call(bus, &call, "org.freedesktop.PolicyKit1",
                                           "/org/freedesktop/PolicyKit1/Authority",
                                           "org.freedesktop.PolicyKit1.Authority", "CheckAuthorization");
    if (r >= 0)
        r = sd_bus_message_append(call, "(sa{sv})sa{ss}us", "system-bus-name", 1, "name", "s",
                                  sd_bus_message_get_sender(question->request), question->action, 0, flags,
                                  "");
    if (r >= 0)
        r = sd_bus_call_async(bus, &question->slot, call, on_polkit_answer, question, QUESTION_TIMEOUT_USEC);
    return MIN_OF(r, 0);
}

static int begin_question(Question asked, Error *error) {
    Question *questions = asked.manager->authority->questions, *place = NULL;
    size_t by_user = 0;

    for (Question *question = questions; question < questions + QUESTIONS_MAX; question++)
        if (!question->request)
            place = question;
        else
            by_user += question->uid == asked.uid;
    if (!place || by_user >= QUESTIONS_PER_USER_MAX)
        return refuse(error, REFUSAL_BUSY, "too many calls are waiting for polkit; try again");

    *place = asked;
    sd_bus_message_ref(place->request);

    int r = ask_polkit(place);
    if (r == 0)
        return 0;
    question_done(place);
    return fault(error, r, "cannot ask polkit");
}

int bus_authorize(Manager *manager, sd_bus_message *request, const char *action, RequestHandler handler) {
    _cleanup_(error_done) Error error = {0};
    Caller caller = {0};

    int r = bus_identify(manager, request, &caller, &error);
    if (r == 0 && caller.privileged)
        handler(manager, request);
    else if (r == 0 && !action)
        r = refuse(&error, REFUSAL_NOT_AUTHORIZED, "only root may do this");
    else if (r == 0)
        r = begin_question((Question){manager, request, NULL, handler, action, caller.uid}, &error);
    if (r != 0)
        bus_reply(request, r, NULL, &error);
    return 1;
}
