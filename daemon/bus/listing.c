/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/handlers.h"

#include "daemon/core/status.h"
#include "daemon/ledger/events.h"
#include "lib/base/blob.h"
#include "lib/base/text.h"

/* The methods that visit every guest. They take a few at a time, so that no hook has to wait. */

/* A guest takes about 2 KiB of an answer, and 12 KiB at worst. A bus message holds at most 32 MiB. */
#define LIST_GUESTS_MAX 2048
#define PAGE_GUESTS_MAX 256

/* Root's listings go ahead without a pause. Other users' take a small share of the loop's time. */
#define ROOT_SLICE 32
#define USER_SLICE 8
#define USER_PAUSE_SEC 0.001
#define BACKLOG_PAUSE_SEC 0.002

typedef struct Listing {
    BusRequest *request;
    GuestVisitor visit;
    Handler finish;
    uint64_t speed; /* how many visits cost as much time as describing one guest */
    uint64_t limit;
    uint64_t count;
    bool more;
    GuestCursor cursor;
    uint64_t sequence;
    uint64_t by_state[_GUEST_STATE_MAX], differing;
    TAILQ_ENTRY(Listing) link;
} Listing;

static int visit_guest(const Guest *guest, void *userdata, Error *error) {
    Listing *listing = userdata;

    if ((listing->more = listing->count == listing->limit))
        return 0;
    listing->count++;
    listing->cursor.uuid = guest->uuid;
    TEXT_COPY(listing->cursor.name, guest->name);
    return listing->visit(guest, listing, error);
}

static void list_slice(Listing *listing) {
    BusRequest *request = listing->request;
    uint64_t before = listing->count,
             slice = listing->speed * (request->caller.privileged ? ROOT_SLICE : USER_SLICE);
    GuestCursor cursor = listing->cursor;

    int r = ledger_list_guests(request->core->ledger, &cursor, slice, visit_guest, listing, &request->error);
    if (r == 0 && !listing->more && listing->count - before == slice)
        return;
    TAILQ_REMOVE(&request->bus->listings, listing, link);
    if (r != 0)
        request_fail(request, r);
    else
        request_run(request, listing->finish);
}

static Listing *next_listing(Bus *bus) {
    Listing *listing;

    TAILQ_FOREACH (listing, &bus->listings, link)
        if (listing->request->caller.privileged)
            return listing;
    return TAILQ_FIRST(&bus->listings);
}

/* To save memory, this serves one listing at a time, and pauses while an answer is still unsent. */
DEFINE_TIMER_HANDLER(on_timer) {
    Bus *bus = timer->data;
    uint64_t unsent = 0;

    if (bus->handle)
        sd_bus_get_n_queued_write(bus->handle, &unsent);
    if (unsent == 0)
        list_slice(next_listing(bus));

    const Listing *next = next_listing(bus);
    ev_now_update(loop);
    if (next)
        timer_start(loop, timer, on_timer, bus,
                    unsent > 0                         ? BACKLOG_PAUSE_SEC
                    : next->request->caller.privileged ? 0
                                                       : USER_PAUSE_SEC);
}

/* Reads the event sequence number first, so a change during the listing shows up in a later event. */
static int begin(BusRequest *request, Listing wanted) {
    Listing *listing = request_new_state(request, sizeof(Listing), NULL);
    Bus *bus = request->bus;
    uint64_t dropped;

    int r =
        listing ? events_bounds(request->core->ledger, &dropped, &wanted.sequence, &request->error) : -ENOMEM;
    if (r != 0)
        return r;
    *listing = wanted;
    listing->request = request;
    TAILQ_INSERT_TAIL(&bus->listings, listing, link);
    if (!ev_is_active(&bus->listing_timer))
        timer_start(request->core->loop, &bus->listing_timer, on_timer, bus, 0);
    return 0;
}

static int describe_guest(const Guest *guest, void *userdata, _unused_ Error *error) {
    BusRequest *request = ((Listing *)userdata)->request;
    int r = 0;

    IN_DICTIONARY (request_result(request), NULL)
        r = put_guest(request, guest);
    return r;
}

static int refuse_whole_list(BusRequest *request) {
    return refuse(&request->error, REFUSAL_QUOTA,
                  "this host has more than %d guests, which is the limit of List; use ListPage",
                  LIST_GUESTS_MAX);
}

static int finish_list(BusRequest *request) {
    const Listing *listing = request->state;

    close_member(request_result(request), "guests");
    put_number(request_result(request), "sequence", listing->sequence);
    return listing->more ? refuse_whole_list(request) : request_answer(request);
}

int method_list(BusRequest *request) {
    uint64_t reservations;

    int r = ledger_count_reservations(request->core->ledger, &reservations, &request->error);
    if (r != 0 || reservations > LIST_GUESTS_MAX)
        return r != 0 ? r : refuse_whole_list(request);
    open_list(request_result(request), "guests");
    return begin(
        request,
        (Listing){.visit = describe_guest, .finish = finish_list, .speed = 1, .limit = LIST_GUESTS_MAX});
}

/* The cursor is in base64, because it holds a guest's name, which may not be a valid D-Bus string. */
static int finish_page(BusRequest *request) {
    const Listing *listing = request->state;
    _cleanup_free_ char *text = text_format("%s%s", listing->cursor.uuid.text, listing->cursor.name);
    _cleanup_free_ char *cursor = text ? base64_format((const uint8_t *)text, strlen(text)) : NULL;

    close_member(request_result(request), "guests");
    put_number(request_result(request), "sequence", listing->sequence);
    put_string(request_result(request), "cursor", listing->more ? cursor : NULL);
    return cursor ? request_answer(request) : -ENOMEM;
}

int method_list_page(BusRequest *request) {
    const Arguments *arguments = &request->arguments;
    Listing listing = {.visit = describe_guest,
                       .finish = finish_page,
                       .speed = 1,
                       .limit = arguments->limit > 0 ? MIN_OF(arguments->limit, PAGE_GUESTS_MAX)
                                                     : PAGE_GUESTS_MAX};
    _cleanup_blob_ Blob text = {0};

    if (*arguments->cursor) {
        int r = blob_from_base64("the cursor", arguments->cursor, &text, &request->error);
        if (r == 0 && (text.size < UUID_LENGTH || text.size >= UUID_LENGTH + DOMAIN_NAME_SIZE))
            r = refuse(&request->error, REFUSAL_INVALID,
                       "the cursor is not from ListPage; begin with an empty one");
        if (r != 0)
            return r;
        memcpy(listing.cursor.uuid.text, text.bytes, UUID_LENGTH);
        memcpy(listing.cursor.name, text.bytes + UUID_LENGTH, text.size - UUID_LENGTH);
    }
    open_list(request_result(request), "guests");
    return begin(request, listing);
}

static int count_guest(const Guest *guest, void *userdata, _unused_ Error *error) {
    Listing *listing = userdata;

    listing->by_state[status_shown_state(listing->request->core, guest)]++;
    listing->differing += guest_differs(guest);
    return 0;
}

static int finish_count(BusRequest *request) {
    const Listing *listing = request->state;
    Writer *writer = request_result(request);

    IN_DICTIONARY (writer, "states")
        for (GuestState state = 0; state <= GUEST_UNKNOWN; state++)
            put_number(writer, guest_state_names[state], listing->by_state[state]);
    put_number(writer, "differing", listing->differing);
    return request_answer(request);
}

int method_count_guests(BusRequest *request) {
    return begin(request,
                 (Listing){.visit = count_guest, .finish = finish_count, .speed = 16, .limit = ALL_GUESTS});
}
