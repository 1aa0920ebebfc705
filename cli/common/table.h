/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/output.h"

#define TABLE_COLUMNS_MAX 12

typedef struct TableCell {
    char *text;
    Style style;
    int width; /* in columns */
} TableCell;

/* Cells are added in reading order. A table with only `alignment` set is empty. */
typedef struct Table {
    const char *alignment; /* 'l' or 'r' for each column */
    TableCell *cells;
    size_t n_cells;
    bool failed;
} Table;

void table_done(Table *table);
#define _cleanup_table_ _cleanup_(table_done)

void table_add(Table *table, Style style, const char *format, ...) _printf_(3, 4);
#define table_add_plain(table, ...) table_add((table), STYLE_PLAIN, __VA_ARGS__)
/* These add a cell for each string. */
void table_add_cells(Table *table, Style style, ...) _sentinel_;
#define table_add_texts(table, ...) table_add_cells((table), STYLE_PLAIN, __VA_ARGS__, NULL)
#define table_add_headings(table, ...) table_add_cells((table), STYLE_HEADING, __VA_ARGS__, NULL)
/* For a table of two columns: a label and its value. */
#define table_add_field(table, label, ...) \
    (table_add((table), STYLE_HEADING, "%s:", (label)), table_add_plain((table), __VA_ARGS__))

void table_print(const Table *table);
