/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/schema.h"

#include <stdio.h>

/* "nsev" and "nser" in the file's header, where they can be read without writing anything. */
#define APPLICATION_ID_REAL 0x6e736576
#define APPLICATION_ID_REHEARSAL 0x6e736572
#define APPLICATION_ID(rehearse) ((rehearse) ? APPLICATION_ID_REHEARSAL : APPLICATION_ID_REAL)

#define FIRST_VERSION 3
#define LAST_VERSION (FIRST_VERSION + ELEMENTSOF(scripts) - 1)

/* Each script upgrades the schema from the one before. A released script never changes. */
static const char *const scripts[] = {
    "CREATE TABLE host (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;"

    /* A total of NULL is unknown. */
    "CREATE TABLE pool ("
    "  name TEXT PRIMARY KEY, total INTEGER CHECK (total >= 0), used INTEGER NOT NULL DEFAULT 0 CHECK (used >= 0)"
    ") STRICT, WITHOUT ROWID;"

    /* The stored definition of a managed guest, and the protection it would get. It holds no resources. */
    "CREATE TABLE definition ("
    "  uuid TEXT PRIMARY KEY, name TEXT NOT NULL, tenant TEXT NOT NULL, rule TEXT NOT NULL,"
    "  mechanism TEXT NOT NULL, variant TEXT NOT NULL, debug INTEGER NOT NULL, attested INTEGER NOT NULL,"
    "  memory_kib INTEGER NOT NULL, memory_mib INTEGER NOT NULL, vcpus INTEGER NOT NULL, problem TEXT NOT NULL"
    ") STRICT, WITHOUT ROWID;"
    "CREATE INDEX definition_by_name ON definition (name);"

    /* One launch, anybody's. Deleting it frees all that it holds. Rows that refer to it by id are appended,
     * where its UUID would scatter them over many pages. */
    "CREATE TABLE claim ("
    "  id INTEGER PRIMARY KEY, uuid TEXT NOT NULL UNIQUE, name TEXT NOT NULL, tenant TEXT NOT NULL, rule TEXT NOT NULL,"
    "  mechanism TEXT NOT NULL, variant TEXT NOT NULL, debug INTEGER NOT NULL, attested INTEGER NOT NULL,"
    "  memory_kib INTEGER NOT NULL, memory_mib INTEGER NOT NULL, vcpus INTEGER NOT NULL, problem TEXT NOT NULL,"
    "  managed INTEGER NOT NULL, state TEXT NOT NULL, confirmation TEXT NOT NULL,"
    "  expires_usec INTEGER, request TEXT," /* the XML that the caller submitted */
    "  nested_asids INTEGER NOT NULL DEFAULT 0"
    ") STRICT;"
    "CREATE INDEX claim_by_name ON claim (name);"
    "CREATE INDEX claim_by_expiry ON claim (expires_usec) WHERE expires_usec IS NOT NULL;"
    "CREATE TABLE launch_count (uuid TEXT PRIMARY KEY, count INTEGER NOT NULL) STRICT, WITHOUT ROWID;"
    "CREATE TABLE launch ("
    "  uuid TEXT NOT NULL REFERENCES launch_count ON DELETE CASCADE, number INTEGER NOT NULL, record TEXT NOT NULL,"
    "  PRIMARY KEY (uuid, number)"
    ") STRICT;"

    /* The newest event is never trimmed, so numbers are never reused. */
    "CREATE TABLE event ("
    "  sequence INTEGER PRIMARY KEY, time_usec INTEGER NOT NULL, kind TEXT NOT NULL, uuid TEXT NOT NULL,"
    "  name TEXT NOT NULL, tenant TEXT NOT NULL, detail TEXT NOT NULL, job INTEGER, error TEXT NOT NULL"
    ") STRICT;"
    "CREATE INDEX event_by_job ON event (job) WHERE job IS NOT NULL;"

    /* A forced charge counts a guest that runs whether or not it fits. */
    "CREATE TABLE charge ("
    "  claim INTEGER NOT NULL REFERENCES claim ON DELETE CASCADE, pool TEXT NOT NULL REFERENCES pool,"
    "  amount INTEGER NOT NULL CHECK (amount > 0), forced INTEGER NOT NULL, PRIMARY KEY (claim, pool)"
    ") STRICT, WITHOUT ROWID;"
    "CREATE TRIGGER charge_is_fixed BEFORE UPDATE ON charge"
    "  BEGIN SELECT RAISE(ABORT, 'a charge never changes'); END;"
    "CREATE TRIGGER charge_added AFTER INSERT ON charge BEGIN"
    "  UPDATE pool SET used = CASE WHEN NEW.forced OR used + NEW.amount <= total THEN used + NEW.amount"
    "                              ELSE RAISE(ABORT, 'a pool would be overdrawn') END"
    "  WHERE name = NEW.pool;"
    "END;"
    "CREATE TRIGGER charge_removed AFTER DELETE ON charge"
    "  BEGIN UPDATE pool SET used = used - OLD.amount WHERE name = OLD.pool; END;"

    /* As stored ranges are disjoint, only the last that begins before a new one's end can overlap it. */
    "CREATE TABLE address_range ("
    "  base_mib INTEGER PRIMARY KEY CHECK (base_mib >= 0), size_mib INTEGER NOT NULL CHECK (size_mib > 0),"
    "  claim INTEGER NOT NULL REFERENCES claim ON DELETE CASCADE"
    ") STRICT, WITHOUT ROWID;"
    "CREATE INDEX address_range_by_claim ON address_range (claim);"
    "CREATE TRIGGER address_range_is_exclusive BEFORE INSERT ON address_range"
    "  WHEN (SELECT base_mib + size_mib FROM address_range WHERE base_mib < NEW.base_mib + NEW.size_mib"
    "        ORDER BY base_mib DESC LIMIT 1) > NEW.base_mib"
    "  BEGIN SELECT RAISE(ABORT, 'address ranges would overlap'); END;"
    "CREATE TRIGGER address_range_is_fixed BEFORE UPDATE ON address_range"
    "  BEGIN SELECT RAISE(ABORT, 'an address range never moves'); END;"

    /* The ranges with neighbours merged, so that placing a guest takes time only for each gap. */
    "CREATE TABLE address_run (base_mib INTEGER PRIMARY KEY, end_mib INTEGER NOT NULL CHECK (end_mib > base_mib))"
    " STRICT;"
    "CREATE TRIGGER address_range_added AFTER INSERT ON address_range BEGIN"
    "  INSERT INTO address_run VALUES (NEW.base_mib, coalesce("
    "    (SELECT end_mib FROM address_run WHERE base_mib = NEW.base_mib + NEW.size_mib), NEW.base_mib + NEW.size_mib));"
    "  DELETE FROM address_run WHERE base_mib = NEW.base_mib + NEW.size_mib;"
    "  UPDATE address_run SET end_mib = (SELECT end_mib FROM address_run WHERE base_mib = NEW.base_mib)"
    "  WHERE base_mib = (SELECT max(base_mib) FROM address_run WHERE base_mib < NEW.base_mib)"
    "    AND end_mib = NEW.base_mib;"
    "  DELETE FROM address_run WHERE base_mib = NEW.base_mib AND changes() > 0;"
    "END;"
    "CREATE TRIGGER address_range_removed AFTER DELETE ON address_range BEGIN"
    "  INSERT INTO address_run SELECT OLD.base_mib + OLD.size_mib, end_mib FROM address_run"
    "  WHERE base_mib = (SELECT max(base_mib) FROM address_run WHERE base_mib <= OLD.base_mib)"
    "    AND end_mib > OLD.base_mib + OLD.size_mib;"
    "  UPDATE address_run SET end_mib = OLD.base_mib"
    "  WHERE base_mib = (SELECT max(base_mib) FROM address_run WHERE base_mib < OLD.base_mib)"
    "    AND end_mib > OLD.base_mib;"
    "  DELETE FROM address_run WHERE base_mib = OLD.base_mib;"
    "END;"

    /* Running totals, so that a decision costs the same however many guests there are. */
    "CREATE TABLE tenant ("
    "  name TEXT PRIMARY KEY COLLATE NOCASE, guests INTEGER NOT NULL, asids INTEGER NOT NULL,"
    "  passthrough INTEGER NOT NULL, memory_mib INTEGER NOT NULL"
    ") STRICT, WITHOUT ROWID;"
    "CREATE INDEX tenant_with_passthrough ON tenant (name) WHERE passthrough > 0;"
    "CREATE TABLE tally (reservations INTEGER NOT NULL) STRICT;"
    "INSERT INTO tally VALUES (0);"
    "CREATE TRIGGER claim_changed AFTER UPDATE OF expires_usec ON claim BEGIN"
    "  UPDATE tally SET reservations = reservations + (NEW.expires_usec IS NOT NULL) - (OLD.expires_usec IS NOT NULL);"
    "END;"
    "CREATE TRIGGER claim_added AFTER INSERT ON claim BEGIN"
    "  UPDATE tally SET reservations = reservations + 1 WHERE NEW.expires_usec IS NOT NULL;"
    "  INSERT INTO tenant VALUES (NEW.tenant, 1, NEW.mechanism = 'virtualization', NEW.mechanism = 'passthrough',"
    "                             NEW.memory_mib)"
    "  ON CONFLICT DO UPDATE SET guests = guests + 1, asids = asids + excluded.asids,"
    "    passthrough = passthrough + excluded.passthrough, memory_mib = memory_mib + excluded.memory_mib;"
    "END;"
    "CREATE TRIGGER claim_removed AFTER DELETE ON claim BEGIN"
    "  UPDATE tally SET reservations = reservations - 1 WHERE OLD.expires_usec IS NOT NULL;"
    "  UPDATE tenant SET guests = guests - 1, asids = asids - (OLD.mechanism = 'virtualization'),"
    "    passthrough = passthrough - (OLD.mechanism = 'passthrough'), memory_mib = memory_mib - OLD.memory_mib"
    "  WHERE name = OLD.tenant;"
    "  DELETE FROM tenant WHERE name = OLD.tenant AND guests = 0;"
    "END;"

    "CREATE TABLE effect ("
    "  claim INTEGER PRIMARY KEY REFERENCES claim ON DELETE CASCADE, asked TEXT NOT NULL, comparison TEXT,"
    "  differs INTEGER NOT NULL, time_usec INTEGER NOT NULL"
    ") STRICT;"

    /* An L1's quota counts against its tenant's. These work before or after the other triggers on a claim. */
    "CREATE TRIGGER l1_added AFTER INSERT ON claim WHEN NEW.nested_asids > 0 BEGIN"
    "  INSERT INTO tenant VALUES (NEW.tenant, 0, NEW.nested_asids, 0, 0)"
    "  ON CONFLICT DO UPDATE SET asids = asids + excluded.asids;"
    "END;"
    "CREATE TRIGGER l1_removed AFTER DELETE ON claim WHEN OLD.nested_asids > 0"
    "  BEGIN UPDATE tenant SET asids = asids - OLD.nested_asids WHERE name = OLD.tenant; END;",

    /* Tenants' totals get a case-folded key. The triggers follow the renamed column. */
    "ALTER TABLE claim RENAME COLUMN tenant TO tenant_key;"
    "ALTER TABLE claim ADD COLUMN tenant TEXT NOT NULL DEFAULT '';"
    "UPDATE claim SET tenant = tenant_key, tenant_key = fold(tenant_key);"
    "DELETE FROM tenant;"
    "INSERT INTO tenant SELECT tenant_key, count(*), sum(nested_asids + (mechanism = 'virtualization')),"
    "  sum(mechanism = 'passthrough'), sum(memory_mib) FROM claim GROUP BY tenant_key;",

    /* Tenants' totals gain vCPUs. */
    "ALTER TABLE tenant ADD COLUMN vcpus INTEGER NOT NULL DEFAULT 0;"
    "UPDATE tenant SET vcpus = total FROM (SELECT tenant_key, sum(vcpus) AS total FROM claim GROUP BY tenant_key)"
    " WHERE name = tenant_key;"
    "DROP TRIGGER claim_added; DROP TRIGGER claim_removed; DROP TRIGGER l1_added; DROP TRIGGER l1_removed;"
    "CREATE TRIGGER claim_added AFTER INSERT ON claim BEGIN"
    "  UPDATE tally SET reservations = reservations + 1 WHERE NEW.expires_usec IS NOT NULL;"
    "  INSERT INTO tenant VALUES (NEW.tenant_key, 1, NEW.nested_asids + (NEW.mechanism = 'virtualization'),"
    "                             NEW.mechanism = 'passthrough', NEW.memory_mib, NEW.vcpus)"
    "  ON CONFLICT DO UPDATE SET guests = guests + 1, asids = asids + excluded.asids,"
    "    passthrough = passthrough + excluded.passthrough, memory_mib = memory_mib + excluded.memory_mib,"
    "    vcpus = vcpus + excluded.vcpus;"
    "END;"
    "CREATE TRIGGER claim_removed AFTER DELETE ON claim BEGIN"
    "  UPDATE tally SET reservations = reservations - 1 WHERE OLD.expires_usec IS NOT NULL;"
    "  UPDATE tenant SET guests = guests - 1, asids = asids - OLD.nested_asids - (OLD.mechanism = 'virtualization'),"
    "    passthrough = passthrough - (OLD.mechanism = 'passthrough'), memory_mib = memory_mib - OLD.memory_mib,"
    "    vcpus = vcpus - OLD.vcpus"
    "  WHERE name = OLD.tenant_key;"
    "  DELETE FROM tenant WHERE name = OLD.tenant_key AND guests = 0;"
    "END;"

    /* What each tenant's managed guests hold of each pool, for the policy's guarantees. */
    "CREATE TABLE tenant_charge ("
    "  tenant TEXT NOT NULL, pool TEXT NOT NULL, amount INTEGER NOT NULL, PRIMARY KEY (tenant, pool)"
    ") STRICT, WITHOUT ROWID;"
    "INSERT INTO tenant_charge"
    "  SELECT tenant_key, pool, sum(amount) FROM claim JOIN charge ON claim = id WHERE managed GROUP BY 1, 2;"
    "CREATE TRIGGER tenant_charged AFTER INSERT ON charge BEGIN"
    "  INSERT INTO tenant_charge SELECT tenant_key, NEW.pool, NEW.amount FROM claim WHERE id = NEW.claim AND managed"
    "  ON CONFLICT DO UPDATE SET amount = amount + excluded.amount;"
    "END;"
    "CREATE TRIGGER tenant_refunded BEFORE DELETE ON claim WHEN OLD.managed BEGIN"
    "  UPDATE tenant_charge SET amount = amount -"
    "    coalesce((SELECT amount FROM charge WHERE claim = OLD.id AND pool = tenant_charge.pool), 0)"
    "  WHERE tenant = OLD.tenant_key;"
    "  DELETE FROM tenant_charge WHERE tenant = OLD.tenant_key AND amount = 0;"
    "END;"

    /* The event log is trimmed by tenant. `kept` covers the events up to `counted`, and none before `oldest`.
     */
    "CREATE TABLE event_share (tenant TEXT PRIMARY KEY, kept INTEGER NOT NULL, oldest INTEGER NOT NULL)"
    " STRICT, WITHOUT ROWID;"
    "CREATE TABLE event_trim (counted INTEGER NOT NULL, dropped INTEGER NOT NULL, dropped_usec INTEGER NOT NULL)"
    " STRICT;"
    "INSERT INTO event_trim SELECT 0, coalesce(min(sequence) - 1, 0), 0 FROM event;"

    /* The state in which a drain found the guest's latest launch, if it is to be started again. */
    "ALTER TABLE launch_count ADD COLUMN drained TEXT;",
};

typedef struct Header {
    uint64_t application_id;
    uint64_t version;
    uint64_t n_objects;
} Header;

static int read_header(Database *database, Header *ret, Error *error) {
    _cleanup_query_ Query query =
        database_query(database, error,
                       "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
                       " FROM pragma_application_id, pragma_user_version",
                       "");

    if (query_next(&query)) {
        ret->application_id = query_number(&query);
        ret->version = query_number(&query);
        ret->n_objects = query_number(&query);
    }
    return query.result;
}

static int check_header(const Header *header, const char *path, uint64_t application_id, Error *error) {
    if (header->n_objects == 0 && header->version == 0)
        return 0;
    if (header->application_id == APPLICATION_ID_REHEARSAL && application_id != APPLICATION_ID_REHEARSAL)
        return refuse(
            error, REFUSAL_CONFLICT,
            "%s is a rehearsal's ledger, whose guests were never encrypted; use another --state-dir", path);
    if (header->application_id == APPLICATION_ID_REAL && application_id != APPLICATION_ID_REAL)
        return refuse(error, REFUSAL_CONFLICT,
                      "%s is a real host's ledger; rehearse with another --state-dir", path);
    if (header->application_id != application_id || header->version < FIRST_VERSION)
        return refuse(error, REFUSAL_CONFLICT,
                      "%s is not an nsev ledger; move it, or use another --state-dir", path);
    if (header->version > LAST_VERSION)
        return refuse(
            error, REFUSAL_CONFLICT,
            "%s has schema version %" PRIu64
            ", but this release knows only up to %zu; upgrade nsev, or move the file away to have it rebuilt from libvirt",
            path, header->version, LAST_VERSION);
    return 0;
}

static int check_integrity(Database *database, Error *error) {
    _cleanup_free_ char *verdict = NULL;

    int r = query_string(database_query(database, error, "PRAGMA integrity_check(1)", ""), &verdict);
    if (r != 0 || streq_ptr(verdict, "ok"))
        return r;
    error_add(error, "the ledger is damaged: %.200s", verdict ? verdict : "");
    return -EUCLEAN;
}

int schema_migrate(Database *database, uint64_t version, bool rehearse, Error *error) {
    char stamp[128];

    snprintf(stamp, sizeof(stamp), "PRAGMA application_id = %d; PRAGMA user_version = %zu;",
             APPLICATION_ID(rehearse), LAST_VERSION);

    int r = database_begin(database, error);
    for (size_t i = version > 0 ? version - FIRST_VERSION + 1 : 0; r == 0 && i < ELEMENTSOF(scripts); i++)
        r = database_script(database, scripts[i], error);
    if (r == 0)
        r = database_script(database, stamp, error);
    return database_end(database, r, error);
}

int schema_prepare(Database *database, const char *path, bool rehearse, uint64_t *ret_version, Error *error) {
    Header header = {0};

    /* A claim touches ten pages, so small pages make a commit cheap. This applies to new files only. */
    int r = database_script(database, "PRAGMA page_size = 1024", error);
    if (r == 0)
        r = read_header(database, &header, error);
    if (r == 0)
        r = check_header(&header, path, APPLICATION_ID(rehearse), error);
    if (r == 0)
        r = check_integrity(database, error);
    if (r == 0)
        r = database_script(database,
                            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
                            "PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 4096;",
                            error);
    *ret_version = header.version;
    return r;
}

uint64_t schema_version(void) {
    return LAST_VERSION;
}

bool schema_is_newer(Database *database, bool rehearse) {
    _cleanup_(error_done) Error ignored = {0};
    Header header = {0};

    return read_header(database, &header, &ignored) == 0 && header.version > LAST_VERSION &&
           header.application_id == APPLICATION_ID(rehearse);
}
