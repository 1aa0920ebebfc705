/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <jansson.h>
#include <sqlite3.h>

#include "lib/base/error.h"

/* A thin layer over SQLite, with cached statements, bound values and our error convention. */

#define DATABASE_STATEMENTS_MAX 128

typedef struct Database {
    sqlite3 *handle;
    unsigned depth; /* of transactions */
    bool damaged;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } cache[DATABASE_STATEMENTS_MAX];
} Database;

/* A statement in use. Its cleanup function must run before the same SQL is used again. */
typedef struct Query {
    Database *database;
    sqlite3_stmt *statement;
    Error *error;
    int result;
    int column;
} Query;

int database_open(Database *database, const char *path, Error *error);
void database_close(Database *database);

/* For schema scripts: nothing is bound or cached. */
int database_script(Database *database, const char *sql, Error *error);

/*
 * `sql` must be a string constant. `types` has a letter for each value: s for a string, i for a uint64_t
 * (NULL if it is UINT64_MAX), b for a bool.
 */
Query database_query(Database *database, Error *error, const char *sql, const char *types, ...);
/* Returns false at the end, or on a failure, which is left in `result`. A broken constraint is a refusal. */
bool query_next(Query *query);
void query_done(Query *query);
#define _cleanup_query_ _cleanup_(query_done)

/* Each reads the row's next column. */
uint64_t query_number(Query *query);
const char *query_text(Query *query);
int query_word(Query *query, const char *const *vocabulary);
/* NULL if the column is empty. */
json_t *query_json(Query *query);

int query_finish(Query query);
#define database_run(...) query_finish(database_query(__VA_ARGS__))

/* Each finishes a query for one value. With no row, the first gives 0, and the second leaves `ret` alone. */
int query_scalar(Query query, uint64_t *ret);
int query_string(Query query, char **ret);

/* Whether the last statement changed a row. */
bool database_changed(const Database *database);

/* Transactions nest. Each call needs its database_end(), even if it has failed. */
int database_begin(Database *database, Error *error);
/* Commits if `r` is 0, and otherwise rolls back. Returns the outcome. */
int database_end(Database *database, int r, Error *error);
