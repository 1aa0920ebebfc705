/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/table.h"

#include <uniwidth.h>

void table_done(Table *table) {
    for (size_t i = 0; i < table->n_cells; i++)
        free(table->cells[i].text);
    free(table->cells);
}

void table_add(Table *table, Style style, const char *format, ...) {
    _cleanup_free_ char *raw = TEXT_FORMAT_REST(format), *text = text_escape(raw);
    TableCell *cells = text ? reallocarray(table->cells, table->n_cells + 1, sizeof(TableCell)) : NULL;

    if (!cells) {
        table->failed = true;
        return;
    }
    int width = u8_strwidth((const uint8_t *)text, "UTF-8");
    cells[table->n_cells++] = (TableCell){TAKE_PTR(text), style, width};
    table->cells = cells;
}

void table_add_cells(Table *table, Style style, ...) {
    va_list texts;

    va_start(texts, style);
    for (const char *text; (text = va_arg(texts, const char *));)
        table_add(table, style, "%s", text);
    va_end(texts);
}

static void print_row(const Table *table, const TableCell *row, size_t n_columns, const int *widths) {
    int gap = 0;

    /* Padding is printed only before text, so that no line has trailing space. */
    for (size_t column = 0; column < n_columns; column++) {
        const TableCell *cell = &row[column];
        int padding = widths[column] - cell->width;
        bool right = table->alignment[column] == 'r', plain = cell->style == STYLE_PLAIN;

        gap += right ? padding : 0;
        if (*cell->text) {
            printf("%*s%s%s%s", gap, "", plain ? "" : style(stdout, cell->style), cell->text,
                   plain ? "" : style(stdout, STYLE_PLAIN));
            gap = 0;
        }
        gap += 2 + (right ? 0 : padding);
    }
    putchar('\n');
}

void table_print(const Table *table) {
    size_t n_columns = strnlen(table->alignment, TABLE_COLUMNS_MAX);
    int widths[TABLE_COLUMNS_MAX] = {0};

    if (table->failed || n_columns == 0) {
        fputs("nsevctl: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    for (size_t i = 0; i < table->n_cells; i++)
        widths[i % n_columns] = MAX_OF(widths[i % n_columns], table->cells[i].width);
    for (size_t i = 0; i + n_columns <= table->n_cells; i += n_columns)
        print_row(table, &table->cells[i], n_columns, widths);
}
