/* display.h - formats the values of a record for people, and safely for a terminal. */
#pragma once

#include "fs/base/wire.h"
#include "tools/jobfs/command.h"

/* Appends `value`, which is never NULL or null, to `out`. `record` is the object that holds it. */
typedef void display_format_fn(struct buffer *out, const json_t *value, const json_t *record);

/* One labelled value, or one column. An empty row ends a list of fields. */
struct display_field {
	const char *title;
	const char *key;
	display_format_fn *format;
	const char *parent_key; /* the key of the inner object that has `key`, if any */
	bool align_right;
};

display_format_fn display_plain; /* a string or a whole number */
display_format_fn display_size, display_seconds, display_time, display_labels;
display_format_fn display_command, display_command_start;
display_format_fn display_path; /* an artifact's path, from its exact bytes */

/* Appends the field's text, which is nothing if the record has no such value. */
void display_field_text(struct buffer *out, const struct display_field *field,
                        const json_t *record);

/* Prints a line for each field that has a value. */
MUST_CHECK int display_print_fields(const struct display_field *fields, const json_t *record,
                                    struct error *err);

/* table.c: prints records as aligned columns on stdout, in bounded memory.
 *
 * Rows are buffered a batch at a time to measure them, so a later batch may be wider. Widths are
 * counted in bytes, so only the last column should have text that may not be ASCII.
 *
 * Ownership: start a table as { .columns = fields }, and free it with table_free().
 */

enum {
	TABLE_COLUMNS_MAX = 8
};

struct table {
	const struct display_field *columns;
	struct buffer cells; /* the batch, each cell with its NUL */
	size_t widths[TABLE_COLUMNS_MAX];
	bool has_titles;
};

/* Adds a row. `context` is the table, so that this function can be a request's row handler. */
MUST_CHECK int table_add(void *context, const json_t *record, struct error *err);

/* Prints the buffered rows. A table without rows prints its titles. */
MUST_CHECK int table_flush(struct table *table, struct error *err);

void table_free(struct table *table);

/* Makes the request `op`, and prints its rows as a table, or with --json as {op: [row, ...]}. */
MUST_CHECK int table_print_listing(const struct invocation *call, const char *op,
                                   const struct display_field *columns, struct error *err);
