#include "fs/store/batch.h"

#include <assert.h>
#include <string.h>

#include "fs/store/committer.h"
#include "fs/store/content/pins.h"
#include "fs/store/internal.h"

enum {
	ARGS_MAX = 32
};

/* A statement is encoded as the address of its SQL, then each value followed by its bytes, then a
 * DB_END value. */

static bool has_bytes(const struct db_value *value)
{
	return value->type == DB_TEXT || value->type == DB_BYTES;
}

void batch_add(struct batch *batch, const char *sql, const struct db_value *args)
{
	buffer_append(&batch->statements, &sql, sizeof(sql));
	for (const struct db_value *value = args;; value++) {
		assert(value - args < ARGS_MAX);
		buffer_append(&batch->statements, value, offsetof(struct db_value, bytes));
		if (value->type == DB_END)
			return;
		if (has_bytes(value))
			buffer_append(&batch->statements, value->bytes, (size_t)value->number);
	}
}

void batch_set_failed(struct batch *batch)
{
	batch->statements.failed = true;
}

void batch_take_pins(struct batch *batch, struct buffer *pins)
{
	pins_move(&batch->pins, pins);
}

void batch_move(struct batch *to, struct batch *from)
{
	buffer_append(&to->statements, from->statements.data, from->statements.size);
	to->statements.failed |= from->statements.failed;
	buffer_free(&from->statements);
	pins_move(&to->pins, &from->pins);
}

static const char *read_args(const char *next, struct db_value *out_args)
{
	for (struct db_value *value = out_args;; value++) {
		memcpy(value, next, offsetof(struct db_value, bytes));
		next += offsetof(struct db_value, bytes);
		if (value->type == DB_END)
			return next;
		value->bytes = next;
		if (has_bytes(value))
			next += value->number;
	}
}

int batch_run(const struct batch *batch, struct db *db, struct error *err)
{
	if (batch->statements.failed)
		return error_msg(err, ENOMEM,
		                 "changes were lost for lack of memory: run `jobfs stop --force`");
	const char *next = buffer_text(&batch->statements), *end = next + batch->statements.size;
	int rc = 0;
	while (rc == 0 && next < end) {
		const char *sql;
		struct db_value args[ARGS_MAX];
		memcpy(&sql, next, sizeof(sql));
		next = read_args(next + sizeof(sql), args);
		rc = db_run(db, sql, args, err);
	}
	return rc;
}

static int run_batch(struct db *db, void *batch, struct error *err)
{
	return batch_run(batch, db, err);
}

static int commit_batch(struct db *db, void *batch, struct error *err)
{
	return db_transaction(db, run_batch, batch, err);
}

int batch_commit_now(struct store *store, struct batch *batch, struct error *err)
{
	int rc = 0;
	if (batch->statements.failed)
		rc = error_oom(err);
	else if (batch->statements.size > 0)
		rc = committer_run(store->committer, commit_batch, batch, err);
	buffer_free(&batch->statements);
	return rc;
}
