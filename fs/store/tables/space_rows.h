/* space_rows.h - the names of spaces as jobs.db holds them. Reads see the last commit.
 *
 * Ownership: rows and their strings are borrowed for the call, both ways.
 * Locking:   any thread may call.
 */
#pragma once

#include "fs/store/store.h"

struct space_row {
	int64_t volume, created_at;
	const char *name;
	int64_t tenant; /* its volume's */
};

/* Both changes go into the next commit, which holds the volume as it is now or later. */
void space_row_put(struct store *store, const struct space_row *space);
void space_row_drop(struct store *store, int64_t volume);

typedef int space_visitor(void *context, const struct space_row *space, struct error *err);

MUST_CHECK int space_rows_each(struct store *store, space_visitor *visit, void *context,
                               struct error *err);
