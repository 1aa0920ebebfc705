/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The measures of the ledger, all taken through the bus. */

#include <stdio.h>

#include "daemon/ledger/database.h"
#include "lib/base/file.h"
#include "lib/base/program.h"
#include "lib/base/text.h"
#include "tests/bench/bench.h"
#include "tests/bench/clients.h"

#define SAMPLES 2000
#define FEW 100
#define MANY 10000
#define TAIL_SAMPLES 4000
#define CHURN 100000
#define BURST 1000
#define BURSTS 7
/* SQLite reuses its log after 1,000 pages. Until then each sync also grows a file, and is slower. */
#define WARM_UP_COMMITS 1100

static int commit_bare(Database *database, size_t count, Error *error) {
    int r = 0;

    for (size_t i = 0; r == 0 && i < count; i++)
        r = database_run(database, error, "INSERT INTO bare VALUES (?)", "i", (uint64_t)i);
    return r;
}

/* Opens a database beside the ledger, and brings both to their steady state. */
static int prepare_comparison(Database *database, Clients **clients, Error *error) {
    _cleanup_free_ char *path = text_format("%s/nsev/bare.db", getenv("NSEV_SANDBOX"));

    int r = path ? database_open(database, path, error) : -ENOMEM;
    if (r == 0)
        r = database_script(
            database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE bare (n)", error);
    if (r == 0)
        r = commit_bare(database, WARM_UP_COMMITS, error);
    if (r == 0)
        r = clients_new(NULL, MECHANISM_VIRTUALIZATION, clients, error);
    if (r == 0)
        r = clients_reserve(*clients, 0, BURST, error);
    return r != 0 ? r : clients_delete(*clients, 0, BURST, error);
}

/* Times reservations of new guests, and then cancels them. */
static int time_reservations(Clients *clients, uint64_t first, uint64_t count, double *ret_ms, Error *error) {
    double begun = now_ms();

    int r = clients_reserve(clients, first, count, error);
    *ret_ms = now_ms() - begun;
    return r != 0 ? r : clients_delete(clients, first, count, error);
}

/* The median times of `count` reservations and of as many bare commits, taken by turns. */
static int compare_with_commits(size_t turns, size_t count, double *ret_ms, double *ret_bare_ms,
                                Error *error) {
    _cleanup_(database_close) Database database = {0};
    _cleanup_(clients_freep) Clients *clients = NULL;
    double ours[SAMPLES], bare[SAMPLES];

    int r = prepare_comparison(&database, &clients, error);
    for (size_t i = 0; r == 0 && i < turns; i++) {
        double begun = now_ms();

        r = commit_bare(&database, count, error);
        bare[i] = now_ms() - begun;
        if (r == 0)
            r = time_reservations(clients, BURST + i * count, count, &ours[i], error);
    }
    if (r != 0)
        return r;
    *ret_ms = percentile(ours, turns, 50);
    *ret_bare_ms = percentile(bare, turns, 50);
    return 0;
}

int measure_reserve(Error *error) {
    Row row = {"One reservation, against one bare commit", "ms", .target = "3x at most"};

    int r = compare_with_commits(SAMPLES, 1, &row.figure, &row.baseline, error);
    if (r == 0)
        print_row(row);
    return r;
}

int measure_throughput(Error *error) {
    double ms, bare_ms;

    int r = compare_with_commits(BURSTS, BURST, &ms, &bare_ms, error);
    if (r == 0)
        print_row((Row){"Reservations from 32 clients, against serial bare commits", "/s", BURST * 1e3 / ms,
                        BURST * 1e3 / bare_ms, "1x at least"});
    return r;
}

/* Two hosts take turns: this sandbox, and the one whose bus is $NSEV_OTHER_BUS. */
static int compare_sizes(Mechanism mechanism, const char *name, Error *error) {
    _cleanup_(clients_freep) Clients *small = NULL, *large = NULL;
    double few[TAIL_SAMPLES], many[TAIL_SAMPLES];
    const char *other = getenv("NSEV_OTHER_BUS");

    int r = other ? clients_new(other, mechanism, &small, error) : -EINVAL;
    if (r == 0)
        r = clients_new(NULL, mechanism, &large, error);
    if (r == 0)
        r = clients_reserve(large, 0, MANY, error);
    /* As many events, so that both audit trails are full and get trimmed. */
    if (r == 0)
        r = clients_reserve(small, 0, FEW + MANY / 2, error);
    if (r == 0)
        r = clients_delete(small, FEW, MANY / 2, error);
    for (size_t i = 0; r == 0 && i < TAIL_SAMPLES; i++) {
        r = time_reservations(small, MANY + i, 1, &few[i], error);
        if (r == 0)
            r = time_reservations(large, MANY + i, 1, &many[i], error);
    }
    if (r == 0)
        print_row((Row){name, "ms", percentile(many, TAIL_SAMPLES, 99), percentile(few, TAIL_SAMPLES, 99),
                        "1.5x at most"});
    return r;
}

/* Only passthrough guests take address ranges, so the two mechanisms can scale differently. */
int measure_scale_virtualization(Error *error) {
    return compare_sizes(MECHANISM_VIRTUALIZATION,
                         "p99 of a reservation with 10,000 live, against 100: virtualization", error);
}

int measure_scale_passthrough(Error *error) {
    return compare_sizes(MECHANISM_PASSTHROUGH,
                         "p99 of a reservation with 10,000 live, against 100: passthrough", error);
}

static int read_resident_mib(double *ret, Error *error) {
    _cleanup_free_ char *pid = NULL, *path = NULL, *summary = NULL;

    int r = file_read_all("/run/nsev-sandbox/nsevd.pid", 32, &pid);
    if (r == 0) {
        path = text_format("/proc/%s/smaps_rollup", text_trim(pid));
        r = path ? file_read_all(path, MIB, &summary) : -ENOMEM;
    }

    const char *line = r == 0 ? strstr(summary, "\nRss:") : NULL;
    if (!line)
        return fault(error, r, "cannot read nsevd's resident size");
    *ret = strtod(line + strlen("\nRss:"), NULL) / 1024;
    return 0;
}

int measure_memory(Error *error) {
    _cleanup_(clients_freep) Clients *clients = NULL;
    _cleanup_(program_result_done) ProgramResult listing = {0};
    double filled = 0, churned = 0, listed = 0;

    int r = clients_new(NULL, MECHANISM_VIRTUALIZATION, &clients, error);
    if (r == 0)
        r = clients_reserve(clients, 0, MANY, error);
    if (r == 0)
        r = read_resident_mib(&filled, error);
    for (uint64_t oldest = 0; r == 0 && oldest < CHURN; oldest += BURST) {
        r = clients_delete(clients, oldest, BURST, error);
        if (r == 0)
            r = clients_reserve(clients, oldest + MANY, BURST, error);
    }
    if (r == 0)
        r = read_resident_mib(&churned, error);
    if (r == 0)
        r = program_run(WORDS("sh", "-c", "nsevctl list | grep -c reserved"), 60, &listing, error);
    if (r == 0 && strtol(listing.output, NULL, 10) != MANY)
        r = fault(error, -EIO, "nsevctl has not listed every guest: %s", listing.output);
    if (r == 0) {
        sleep(2);
        r = read_resident_mib(&listed, error);
    }
    if (r != 0)
        return r;
    print_row((Row){"Resident memory with 10,000 live", "MiB", filled, 0, "under 40"});
    print_row((Row){"The same after 100,000 claims and releases, against before", "MiB", churned, filled,
                    "1.01x at most"});
    print_row((Row){"The same 2 s after listing them all", "MiB", listed, 0, "under 40"});
    return 0;
}
