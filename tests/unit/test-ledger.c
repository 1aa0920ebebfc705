/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <inttypes.h>
#include <sqlite3.h>
#include <stdio.h>

#include "daemon/ledger/events.h"
#include "daemon/ledger/open.h"
#include "daemon/ledger/usage.h"
#include "tests/unit/testing.h"

#define GUESTS 24
#define ADDRESSES 256

static const char *const tenants[] = {"z\u00fcrich", "ZU\u0308RICH", "o'brien\"; DROP TABLE claim; --",
                                      "zeta"};
/* The first two are one tenant. */
static const size_t tenant_identity[] = {0, 0, 2, 3};

static const LedgerHost small_host = {
    .boot_id = "first",
    .totals
        .of = {[POOL_ASID_SEV] = 6, [POOL_RMP] = 400, [POOL_GPA] = ADDRESSES, [POOL_VMSA] = AMOUNT_UNKNOWN},
};

typedef struct Claim {
    bool held;
    size_t tenant;
    Guest guest;
    Amounts cost;
    RangeSet ranges;
} Claim;

typedef struct Fixture {
    char directory[64];
    char path[96];
    Ledger *ledger;
    Policy policy; /* its first rule has the first tenant, and its second the others */
    Error error;
    Claim model[GUESTS];
} Fixture;

static int reopen(Fixture *f, const LedgerHost *host) {
    ledger_free(TAKE_PTR(f->ledger));
    return ledger_open(f->path, host, &f->ledger, &f->error);
}

static int set_up(void **state) {
    Fixture *f = *state = calloc(1, sizeof(Fixture));

    /* In memory, since these tests sync thousands of times. */
    require(f && TEXT_COPY(f->directory, "/dev/shm/nsev-ledger-XXXXXX") && mkdtemp(f->directory));
    snprintf(f->path, sizeof(f->path), "%s/ledger.db", f->directory);
    require(
        policy_parse(
            "test",
            "{\"format\": 1, \"rules\": [{\"match\": {\"tenant\": \"z?rich\"}, \"guarantee\": {\"rmp\": 1}}, {}]}",
            &f->policy, &f->error) == 0);
    return reopen(f, &small_host);
}

static int tear_down(void **state) {
    _cleanup_free_ Fixture *f = *state;

    ledger_free(f->ledger);
    policy_done(&f->policy);
    error_done(&f->error);
    return unlink(f->path) < 0 || rmdir(f->directory) < 0;
}

static Uuid uuid_of(size_t index) {
    Uuid uuid;

    snprintf(uuid.text, sizeof(uuid.text), "00000000-0000-0000-0000-%012zu", index % 1000);
    return uuid;
}

/* Made with no regard to what is free, so that only the ledger's own constraints stand in the way. */
static Claim random_claim(Dice *dice, size_t index) {
    Claim claim = {.held = true, .tenant = roll(dice, ELEMENTSOF(tenants))};

    claim.guest = (Guest){.uuid = uuid_of(index), .managed = true, .memory_mib = 1 + roll(dice, 60)};
    claim.guest.vcpus = 1 + roll(dice, 8);
    claim.guest.nested_asids = roll(dice, 3);
    claim.guest.protection.choice = all_choices[roll(dice, ELEMENTSOF(all_choices))];
    TEXT_COPY(claim.guest.tenant, tenants[claim.tenant]);
    claim.cost.of[POOL_ASID_SEV] = roll(dice, 2);
    claim.cost.of[POOL_RMP] = claim.guest.memory_mib;
    claim.cost.of[POOL_VMSA] = roll(dice, 30) == 0;
    for (uint64_t n = roll(dice, 4); n > 0; n--)
        claim.ranges.items[claim.ranges.count++] = (Range){roll(dice, ADDRESSES - 20), 1 + roll(dice, 20)};
    claim.cost.of[POOL_GPA] = range_set_size(&claim.ranges);
    range_set_sort(&claim.ranges);
    return claim;
}

static bool model_accepts(const Fixture *f, size_t index, const Claim *claim) {
    unsigned owners[ADDRESSES] = {0};
    Amounts used = {0};

    for (size_t i = 0; i < GUESTS; i++) {
        const Claim *c = i == index ? claim : &f->model[i];

        for (Pool pool = 0; c->held && pool < _POOL_MAX; pool++)
            used.of[pool] += c->cost.of[pool];
        for (size_t k = 0; c->held && k < c->ranges.count; k++)
            for (uint64_t at = c->ranges.items[k].base_mib; at < range_end(c->ranges.items[k]); at++)
                if (owners[at]++ > 0)
                    return false;
    }
    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        if (used.of[pool] > (small_host.totals.of[pool] == AMOUNT_UNKNOWN ? 0 : small_host.totals.of[pool]))
            return false;
    return true;
}

static void mark_ranges(const Range *ranges, size_t count, bool addresses[static ADDRESSES]) {
    for (size_t i = 0; i < count; i++) {
        require(ranges[i].size_mib > 0 && range_end(ranges[i]) <= ADDRESSES);
        memset(addresses + ranges[i].base_mib, true, ranges[i].size_mib);
    }
}

/* Compares all that the ledger says, as guest `viewer` of `tenant` would be told it. */
static void assert_matches_model(Fixture *f, size_t viewer, size_t tenant) {
    _cleanup_(usage_done) Usage usage = {0};
    bool taken[ADDRESSES] = {0}, told[ADDRESSES] = {0};
    Amounts by_rule[2] = {0};
    Usage expected = {0};
    Uuid uuid = uuid_of(viewer);

    for (size_t i = 0; i < GUESTS; i++) {
        const Claim *c = &f->model[i];
        Mechanism mechanism = c->guest.protection.choice.mechanism;
        Uuid other = uuid_of(i);
        RangeSet ranges;

        assert_int_equal(ledger_read_ranges(f->ledger, &other, &ranges, &f->error), 0);
        assert_int_equal(ranges.count, c->ranges.count);
        assert_memory_equal(ranges.items, c->ranges.items, ranges.count * sizeof(Range));
        if (!c->held || i == viewer)
            continue;

        for (Pool pool = 0; pool < _POOL_MAX; pool++) {
            expected.used.of[pool] += c->cost.of[pool];
            by_rule[tenant_identity[c->tenant] != 0].of[pool] += c->cost.of[pool];
        }
        mark_ranges(c->ranges.items, c->ranges.count, taken);
        if (tenant_identity[c->tenant] != tenant_identity[tenant]) {
            expected.passthrough_by_other_tenant |= mechanism == MECHANISM_PASSTHROUGH;
            continue;
        }
        expected.by_tenant[QUOTA_GUESTS]++;
        expected.by_tenant[QUOTA_ASIDS] += (mechanism == MECHANISM_VIRTUALIZATION) + c->guest.nested_asids;
        expected.by_tenant[QUOTA_VCPUS] += c->guest.vcpus;
        expected.by_tenant[QUOTA_MEMORY_MIB] += c->guest.memory_mib;
    }

    assert_int_equal(ledger_read_usage(f->ledger, &uuid, tenants[tenant], &usage, &f->error), 0);
    assert_int_equal(ledger_read_rule_usage(f->ledger, &uuid, &f->policy, &usage, &f->error), 0);
    assert_memory_equal(usage.by_rule, by_rule, sizeof(by_rule));
    assert_memory_equal(&usage.used, &expected.used, sizeof(Amounts));
    assert_memory_equal(usage.by_tenant, expected.by_tenant, sizeof(usage.by_tenant));
    assert_int_equal(usage.passthrough_by_other_tenant, expected.passthrough_by_other_tenant);
    assert_int_equal(usage.holds_claim, viewer < GUESTS && f->model[viewer].held);
    mark_ranges(usage.ranges, usage.n_ranges, told);
    assert_memory_equal(told, taken, sizeof(taken));
    /* Neighbours are joined, or a decision would cost more with every guest. */
    for (size_t i = 1; i < usage.n_ranges; i++)
        assert_true(range_end(usage.ranges[i - 1]) < usage.ranges[i].base_mib);
}

static void release(Fixture *f, size_t index) {
    Uuid uuid = uuid_of(index);

    assert_int_equal(ledger_release(f->ledger, &uuid, "test", &f->error), 0);
    f->model[index] = (Claim){0};
}

static void test_no_overlap_leak_or_overdraft(void **state) {
    Fixture *f = *state;
    size_t accepted = 0, refused = 0;

    for (unsigned short seed = 1; seed <= 8; seed++) {
        Dice dice = {{seed}};

        for (int step = 0; step < 1000; step++) {
            size_t index = roll(&dice, GUESTS);
            uint64_t action = roll(&dice, 100);

            if (action < 65) {
                Claim claim = random_claim(&dice, index);
                bool fits = model_accepts(f, index, &claim);

                assert_int_equal(ledger_claim(f->ledger, &claim.guest, NULL, &claim.cost, &claim.ranges,
                                              CLAIM_IF_FREE, &f->error),
                                 fits ? 0 : REFUSAL_CAPACITY);
                if (fits)
                    f->model[index] = claim;
                accepted += fits;
                refused += !fits;
            } else if (action < 99) {
                release(f, index);
            } else {
                assert_int_equal(reopen(f, &small_host), 0);
            }
            assert_matches_model(f, roll(&dice, GUESTS + 1), roll(&dice, ELEMENTSOF(tenants)));
        }

        for (size_t i = 0; i < GUESTS; i++)
            release(f, i);
        assert_matches_model(f, GUESTS, 0);
    }
    assert_true(accepted > 1000 && refused > 1000);
}

static int claim(Fixture *f, size_t index, uint64_t asids, Range range, ClaimMode mode) {
    Guest guest = {.uuid = uuid_of(index)};

    return ledger_claim(f->ledger, &guest, NULL, &(Amounts){{[POOL_ASID_SEV] = asids}},
                        &(RangeSet){{range}, 1}, mode, &f->error);
}

static void test_a_forced_claim_overdraws_but_never_overlaps(void **state) {
    Fixture *f = *state;

    assert_int_equal(claim(f, 0, 7, (Range){10, 10}, CLAIM_REGARDLESS), 0);
    assert_int_equal(claim(f, 1, 1, (Range){30, 10}, CLAIM_IF_FREE), REFUSAL_CAPACITY);
    assert_int_equal(claim(f, 1, 1, (Range){19, 10}, CLAIM_REGARDLESS), REFUSAL_CAPACITY);
    assert_int_equal(claim(f, 1, 1, (Range){20, 10}, CLAIM_REGARDLESS), 0);
}

static void test_a_reboot_frees_every_claim(void **state) {
    LedgerHost rebooted = small_host;
    Fixture *f = *state;

    rebooted.boot_id = "second";
    assert_int_equal(claim(f, 0, 6, (Range){10, 10}, CLAIM_IF_FREE), 0);
    assert_int_equal(reopen(f, &rebooted), 0);
    assert_matches_model(f, GUESTS, 0);
}

static int run_sql(const Fixture *f, const char *sql) {
    sqlite3 *db;

    require(sqlite3_open(f->path, &db) == SQLITE_OK);
    int code = sqlite3_exec(db, sql, NULL, NULL, NULL);
    sqlite3_close(db);
    return code;
}

static void test_the_schema_itself_forbids_overlap(void **state) {
    Fixture *f = *state;

    assert_int_equal(claim(f, 0, 1, (Range){10, 10}, CLAIM_IF_FREE), 0);
    assert_int_equal(run_sql(f, "INSERT INTO address_range SELECT 0, 100, id FROM claim"), SQLITE_CONSTRAINT);
    assert_int_equal(run_sql(f, "INSERT INTO address_range SELECT 0, 10, id FROM claim"), SQLITE_OK);
    assert_int_equal(run_sql(f, "UPDATE address_range SET size_mib = 11 WHERE base_mib = 0"),
                     SQLITE_CONSTRAINT);
}

static void test_a_ledger_that_is_not_ours_is_refused(void **state) {
    LedgerHost rehearsal = small_host;
    Fixture *f = *state;

    rehearsal.rehearse = true;
    assert_int_equal(reopen(f, &rehearsal), REFUSAL_CONFLICT);
    assert_int_equal(run_sql(f, "PRAGMA user_version = 999"), SQLITE_OK);
    assert_int_equal(reopen(f, &small_host), REFUSAL_CONFLICT);

    assert_int_equal(unlink(f->path), 0);
    assert_int_equal(reopen(f, &rehearsal), 0);
    assert_int_equal(reopen(f, &small_host), REFUSAL_CONFLICT);
}

#define EVENTS 4000
#define EVENTS_KEPT 16

static int note_kept(const Event *event, void *kept) {
    ((bool *)kept)[event->sequence] = true;
    return 0;
}

/* A few tenants are busy, and the others seldom have an event. Returns how many events are kept. */
static size_t check_trimming(Fixture *f, uint64_t n_tenants) {
    uint64_t tenant_of[EVENTS + 1], later[64] = {0}, dropped, last, newest_missing = 0;
    bool kept[EVENTS + 1] = {0};
    Dice dice = {{1}};
    size_t count = 0;

    for (size_t sequence = 1; sequence <= EVENTS; sequence++) {
        tenant_of[sequence] = roll(&dice, roll(&dice, 4) == 0 ? n_tenants : 2);

        ShortText tenant = short_text(sequence % 2 ? "t%" PRIu64 : "T%" PRIu64, tenant_of[sequence]);
        require(events_add(f->ledger, &(Event){.kind = "test", .tenant = tenant.text}, &f->error) == 0);
        if (roll(&dice, 500) == 0)
            require(reopen(f, &small_host) == 0);
    }
    require(events_list(f->ledger, 0, EVENTS, note_kept, kept, &f->error) == 0);
    require(events_bounds(f->ledger, &dropped, &last, &f->error) == 0);

    for (size_t sequence = EVENTS; sequence > 0; sequence--) {
        bool within_share = later[tenant_of[sequence]]++ < EVENTS_KEPT;

        /* Only the limit of the whole log may take what is within a tenant's share, and it takes the oldest.
         */
        assert_true(kept[sequence] ? within_share : !within_share || count >= (size_t)16 * EVENTS_KEPT - 16);
        count += kept[sequence];
        newest_missing = MAX_OF(newest_missing, kept[sequence] ? 0 : sequence);
    }
    assert_int_equal(dropped, newest_missing);
    assert_int_equal(last, EVENTS);
    return count;
}

static void test_each_tenant_keeps_its_newest_events(void **state) {
    assert_int_equal(check_trimming(*state, 10), 10 * EVENTS_KEPT);
}

static void test_the_event_log_is_bounded_however_many_tenants_there_are(void **state) {
    assert_in_range(check_trimming(*state, 64), 15 * EVENTS_KEPT, 16 * EVENTS_KEPT);
}

#define ledger_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        ledger_test(test_no_overlap_leak_or_overdraft),
        ledger_test(test_a_forced_claim_overdraws_but_never_overlaps),
        ledger_test(test_a_reboot_frees_every_claim),
        ledger_test(test_the_schema_itself_forbids_overlap),
        ledger_test(test_each_tenant_keeps_its_newest_events),
        ledger_test(test_the_event_log_is_bounded_however_many_tenants_there_are),
        ledger_test(test_a_ledger_that_is_not_ours_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
