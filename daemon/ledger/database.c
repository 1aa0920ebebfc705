/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/database.h"

#include "lib/base/text.h"
#include "lib/domain/tenant-name.h"

static int database_failure(Database *database, int code, Error *error) {
    const char *message = sqlite3_errmsg(database->handle);

    switch (code & 0xff) {
    case SQLITE_CONSTRAINT:
        return refuse(error, REFUSAL_CAPACITY, "the ledger refuses the claim: %s", message);
    case SQLITE_NOMEM:
        return -ENOMEM;
    case SQLITE_FULL:
        return fault(error, -ENOSPC, "cannot write the ledger");
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        error_add(error, "the ledger is damaged: %s", message);
        database->damaged = true;
        return -EUCLEAN;
    default:
        error_add(error, "cannot use the ledger: %s", message);
        return -EIO;
    }
}

/* The SQL function fold(tenant), which folds case in Unicode. SQLite's NOCASE handles only ASCII. */
static void fold(sqlite3_context *context, _unused_ int count, sqlite3_value **values) {
    const char *tenant = (const char *)sqlite3_value_text(values[0]);
    char *key = tenant ? tenant_fold(tenant) : NULL;

    if (key)
        sqlite3_result_text(context, key, -1, free);
    else
        sqlite3_result_error_nomem(context);
}

int database_open(Database *database, const char *path, Error *error) {
    /* Only one thread uses SQLite, which would otherwise take a lock for every call and every allocation. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);

    int code = sqlite3_open_v2(path, &database->handle,
                               SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL);
    if (code == SQLITE_OK)
        code = sqlite3_create_function(database->handle, "fold", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
                                       fold, NULL, NULL);
    if (code != SQLITE_OK)
        return database_failure(database, code, error);
    /* In case an operator's sqlite3 shell holds a lock. This is shorter than the hook's timeout. */
    sqlite3_busy_timeout(database->handle, 500);
    return 0;
}

void database_close(Database *database) {
    for (size_t i = 0; i < DATABASE_STATEMENTS_MAX; i++)
        sqlite3_finalize(database->cache[i].statement);
    sqlite3_close(database->handle);
    *database = (Database){0};
}

int database_script(Database *database, const char *sql, Error *error) {
    int code = sqlite3_exec(database->handle, sql, NULL, NULL, NULL);

    return code == SQLITE_OK ? 0 : database_failure(database, code, error);
}

static int prepare(Database *database, const char *sql, sqlite3_stmt **ret) {
    for (size_t i = 0; i < DATABASE_STATEMENTS_MAX; i++) {
        if (!database->cache[i].sql) {
            int code = sqlite3_prepare_v3(database->handle, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                          &database->cache[i].statement, NULL);
            if (code != SQLITE_OK)
                return code;
            database->cache[i].sql = sql;
        }
        if (database->cache[i].sql == sql) {
            *ret = database->cache[i].statement;
            return SQLITE_OK;
        }
    }
    return SQLITE_NOMEM;
}

static int bind_number(sqlite3_stmt *statement, int index, uint64_t number) {
    if (number == UINT64_MAX)
        return sqlite3_bind_null(statement, index);
    return sqlite3_bind_int64(statement, index, (sqlite3_int64)number);
}

Query database_query(Database *database, Error *error, const char *sql, const char *types, ...) {
    Query query = {.database = database, .error = error};
    int code = prepare(database, sql, &query.statement);
    va_list values;

    va_start(values, types);
    for (int i = 0; types[i] && code == SQLITE_OK; i++)
        if (types[i] == 's')
            code = sqlite3_bind_text(query.statement, i + 1, va_arg(values, const char *), -1, SQLITE_STATIC);
        else if (types[i] == 'b')
            code = sqlite3_bind_int(query.statement, i + 1, va_arg(values, int));
        else
            code = bind_number(query.statement, i + 1, va_arg(values, uint64_t));
    va_end(values);

    if (code != SQLITE_OK)
        query.result = database_failure(database, code, error);
    return query;
}

bool query_next(Query *query) {
    if (query->result != 0)
        return false;

    int code = sqlite3_step(query->statement);
    if (code != SQLITE_ROW && code != SQLITE_DONE)
        query->result = database_failure(query->database, code, query->error);
    query->column = 0;
    return code == SQLITE_ROW;
}

void query_done(Query *query) {
    if (query->statement) {
        sqlite3_reset(query->statement);
        sqlite3_clear_bindings(query->statement);
    }
}

uint64_t query_number(Query *query) {
    return (uint64_t)sqlite3_column_int64(query->statement, query->column++);
}

const char *query_text(Query *query) {
    const unsigned char *text = sqlite3_column_text(query->statement, query->column++);

    return text ? (const char *)text : "";
}

static void note_damage(Query *query, const char *text) {
    error_add(query->error, "the ledger is damaged: it holds \"%.40s\", which nsevd did not write", text);
    query->database->damaged = true;
    query->result = -EUCLEAN;
}

int query_word(Query *query, const char *const *vocabulary) {
    const char *word = query_text(query);
    int index = word_lookup(vocabulary, word);

    if (index < 0)
        note_damage(query, word);
    return MAX_OF(index, 0);
}

json_t *query_json(Query *query) {
    const char *text = query_text(query);
    json_error_t cause;
    json_t *json = *text ? json_loads(text, 0, &cause) : NULL;

    if (*text && !json && json_error_code(&cause) == json_error_out_of_memory)
        query->result = -ENOMEM;
    else if (*text && !json)
        note_damage(query, text);
    return json;
}

int query_finish(Query query) {
    while (query_next(&query))
        ;
    query_done(&query);
    return query.result;
}

int query_scalar(Query query, uint64_t *ret) {
    *ret = query_next(&query) ? query_number(&query) : 0;
    query_done(&query);
    return query.result;
}

int query_string(Query query, char **ret) {
    if (query_next(&query) && !(*ret = strdup(query_text(&query))))
        query.result = -ENOMEM;
    query_done(&query);
    return query.result;
}

bool database_changed(const Database *database) {
    return sqlite3_changes(database->handle) > 0;
}

/* After some failures, such as a full disk, SQLite rolls the outermost transaction back by itself. */
static int check_still_open(Database *database, Error *error) {
    if (database->depth > 0 && sqlite3_get_autocommit(database->handle))
        return fault(error, -EIO, "the ledger has given up this group of changes");
    return 0;
}

int database_begin(Database *database, Error *error) {
    int r = check_still_open(database, error);

    if (r == 0)
        r = database_run(database, error, database->depth == 0 ? "BEGIN IMMEDIATE" : "SAVEPOINT part", "");
    database->depth++;
    return r;
}

int database_end(Database *database, int r, Error *error) {
    if (r == 0)
        r = check_still_open(database, error);
    database->depth--;
    if (r == 0)
        r = database_run(database, error, database->depth == 0 ? "COMMIT" : "RELEASE part", "");
    if (r != 0 && !sqlite3_get_autocommit(database->handle) &&
        (database->depth == 0 ||
         sqlite3_exec(database->handle, "ROLLBACK TO part; RELEASE part", NULL, NULL, NULL) != SQLITE_OK))
        sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
    return r;
}
