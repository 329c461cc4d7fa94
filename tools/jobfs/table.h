/* table.h - records as aligned columns on stdout, in bounded memory.
 *
 * Rows are held back a batch at a time to measure them, so a later batch may be wider. Widths are
 * counted in bytes: keep what may not be ASCII for the last column.
 *
 * Ownership: start one as { .columns = fields }, and release it with table_free().
 */
#pragma once

#include "tools/jobfs/fields.h"

enum {
	TABLE_COLUMNS_MAX = 8
};

struct table {
	const struct field *columns;
	struct buffer cells; /* the batch, each cell with its NUL */
	size_t widths[TABLE_COLUMNS_MAX];
	bool has_titles;
};

/* `context` is the table, so that this can receive a request's rows. */
MUST_CHECK int table_add(void *context, const json_t *record, struct error *err);

/* Prints what is held back; for a table without rows, its titles. */
MUST_CHECK int table_flush(struct table *table, struct error *err);

void table_free(struct table *table);
