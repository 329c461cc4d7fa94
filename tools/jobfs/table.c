/* table.c - prints records as aligned columns. See display.h. */
#include "tools/jobfs/display.h"

#include <stdio.h>
#include <string.h>

#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"

#define BATCH_BYTES (256 * KIB)

/* Buffers one row. A NULL record stands for the titles. */
static void buffer_row(struct table *table, const json_t *record)
{
	struct buffer *cells = &table->cells;
	for (size_t i = 0; table->columns[i].title; i++) {
		size_t start = cells->size;
		if (record)
			display_field_text(cells, &table->columns[i], record);
		else
			buffer_printf(cells, "%s", table->columns[i].title);
		if (cells->size == start)
			buffer_printf(cells, "-");
		table->widths[i] = MAX(table->widths[i], cells->size - start);
		buffer_append(cells, "", 1);
	}
}

static void buffer_titles(struct table *table)
{
	if (!table->has_titles)
		buffer_row(table, NULL);
	table->has_titles = true;
}

int table_add(void *context, const json_t *record, struct error *err)
{
	struct table *table = context;
	buffer_titles(table);
	buffer_row(table, record);
	return table->cells.size < BATCH_BYTES ? 0 : table_flush(table, err);
}

int table_flush(struct table *table, struct error *err)
{
	buffer_titles(table);
	if (table->cells.failed)
		return error_oom(err);
	for (size_t at = 0, i = 0; at < table->cells.size;) {
		const char *cell = table->cells.data + at;
		int width = (int)table->widths[i];
		bool last = !table->columns[i + 1].title;
		if (last)
			printf("%s\n", cell);
		else
			printf("%*s  ", table->columns[i].align_right ? width : -width, cell);
		at += strlen(cell) + 1;
		i = last ? 0 : i + 1;
	}
	buffer_consume(&table->cells, table->cells.size);
	return output_check(err);
}

void table_free(struct table *table)
{
	buffer_free(&table->cells);
}

int table_print_listing(const struct invocation *call, const char *op,
                        const struct display_field *columns, struct error *err)
{
	AUTO_JSON json_t *listing = json_pack("{s:[]}", op);
	CLEANUP(table_free) struct table table = { .columns = columns };
	struct reply_handlers handlers = { .row = table_add, .context = &table };
	if (call->json)
		handlers = (struct reply_handlers){ request_append_row,
			                            .context = json_object_get(listing, op) };
	int rc =
		request_make(call->store, invocation_request(call, op, NULL), &handlers, NULL, err);
	if (rc < 0 || !call->json)
		return rc ?: table_flush(&table, err);
	output_json(listing);
	return 0;
}
