/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "tests/bench/clients.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <systemd/sd-bus.h>

#include "lib/base/paths.h"
#include "lib/base/uuid.h"
#include "tests/bench/bench.h"

#define LIFETIME_SEC 3600
#define PATIENCE_MS 60000

struct Clients {
    sd_bus *buses[CLIENTS_MAX];
    Mechanism mechanism;

    /* The run under way. */
    int (*send)(Clients *clients, sd_bus *bus, uint64_t number);
    uint64_t next, end, unanswered;
    int result;
    Error *error;
};

void clients_free(Clients *clients) {
    for (size_t i = 0; i < CLIENTS_MAX; i++)
        sd_bus_close_unref(clients->buses[i]);
    free(clients);
}

/* It waits for the bus's greeting, so that the first call need not. */
static int connect_bus(const char *address, sd_bus **ret) {
    int r = sd_bus_new(ret);

    if (r >= 0)
        r = sd_bus_set_address(*ret, address ? address : getenv("DBUS_SYSTEM_BUS_ADDRESS"));
    if (r >= 0)
        r = sd_bus_set_bus_client(*ret, true);
    if (r >= 0)
        r = sd_bus_start(*ret);
    return r < 0 ? r : sd_bus_get_unique_name(*ret, &(const char *){NULL});
}

int clients_new(const char *address, Mechanism mechanism, Clients **ret, Error *error) {
    _cleanup_(clients_freep) Clients *clients = calloc(1, sizeof(Clients));

    if (!clients)
        return -ENOMEM;
    clients->mechanism = mechanism;

    int r = 0;
    for (size_t i = 0; r >= 0 && i < CLIENTS_MAX; i++)
        r = connect_bus(address, &clients->buses[i]);
    if (r < 0)
        return fault(error, r, "cannot connect to the bus");
    *ret = TAKE_PTR(clients);
    return 0;
}

/* Scattered like real UUIDs: consecutive ones would flatter the ledger's indexes. */
static Uuid uuid_of(uint64_t number) {
    Uuid uuid;

    snprintf(uuid.text, sizeof(uuid.text), "%08" PRIx32 "-0000-4000-8000-0000%08" PRIx32,
             (uint32_t)next_random(&(uint64_t){number}), (uint32_t)number);
    return uuid;
}

static void send_next(Clients *clients, sd_bus *bus) {
    if (clients->next == clients->end)
        return;

    int r = clients->send(clients, bus, clients->next++);
    if (r < 0)
        keep_first(&clients->result, fault(clients->error, r, "cannot call nsevd"));
}

static int on_answer(sd_bus_message *answer, void *userdata, _unused_ sd_bus_error *bus_error) {
    const sd_bus_error *failure = sd_bus_message_get_error(answer);
    Clients *clients = userdata;

    clients->unanswered--;
    if (failure)
        keep_first(&clients->result, fault(clients->error, -EIO, "nsevd answered \"%s\"", failure->message));
    else
        send_next(clients, sd_bus_message_get_bus(answer));
    return 1;
}

static int send_reserve(Clients *clients, sd_bus *bus, uint64_t number) {
    Uuid uuid = uuid_of(number);
    char xml[512];

    snprintf(
        xml, sizeof(xml),
        "<domain type='kvm'><name>guest-%s</name><uuid>%s</uuid><memory unit='MiB'>1024</memory><vcpu>2</vcpu>"
        "<os><type arch='x86_64' machine='q35'>hvm</type><kernel>/boot/vmlinuz</kernel></os></domain>",
        uuid.text, uuid.text);
    return sd_bus_call_method_async(bus, NULL, NSEV_BUS_NAME, NSEV_BUS_PATH, NSEV_BUS_INTERFACE, "Reserve",
                                    on_answer, clients, "sa{ss}u", xml, 2, "l1", "trusted", "mechanism",
                                    mechanism_names[clients->mechanism], LIFETIME_SEC);
}

static int send_delete(Clients *clients, sd_bus *bus, uint64_t number) {
    return sd_bus_call_method_async(bus, NULL, NSEV_BUS_NAME, NSEV_BUS_PATH, NSEV_BUS_INTERFACE, "Delete",
                                    on_answer, clients, "sb", uuid_of(number).text, false);
}

/* Plain poll(), since the clients share the machine with what they measure. */
static int take_answers(Clients *clients, size_t n_buses) {
    struct pollfd fds[CLIENTS_MAX];
    int r = 0;

    for (size_t i = 0; i < n_buses; i++)
        fds[i] =
            (struct pollfd){sd_bus_get_fd(clients->buses[i]), (short)sd_bus_get_events(clients->buses[i]), 0};

    int n = poll(fds, n_buses, PATIENCE_MS);
    if (n <= 0)
        return n < 0 ? -errno : -ETIMEDOUT;
    for (size_t i = 0; r >= 0 && i < n_buses; i++)
        if (fds[i].revents)
            r = sd_bus_process(clients->buses[i], NULL);
    return r;
}

static int run_calls(Clients *clients, uint64_t first, uint64_t count, Error *error) {
    clients->next = first;
    clients->end = first + count;
    clients->unanswered = count;
    clients->error = error;

    for (size_t i = 0; i < CLIENTS_MAX; i++)
        send_next(clients, clients->buses[i]);
    while (clients->result == 0 && clients->unanswered > 0) {
        int r = take_answers(clients, MIN_OF(count, CLIENTS_MAX));
        if (r < 0)
            return fault(error, r, "cannot wait for nsevd");
    }
    return clients->result;
}

int clients_reserve(Clients *clients, uint64_t first, uint64_t count, Error *error) {
    clients->send = send_reserve;
    return run_calls(clients, first, count, error);
}

int clients_delete(Clients *clients, uint64_t first, uint64_t count, Error *error) {
    clients->send = send_delete;
    return run_calls(clients, first, count, error);
}
