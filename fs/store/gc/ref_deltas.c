#include "fs/store/gc/ref_deltas.h"

struct ref_delta {
	int64_t id, step;
};

void ref_deltas_add(struct ref_deltas *ref_deltas, enum object_kind kind, int64_t id, int step)
{
	buffer_append(&ref_deltas->steps[kind], &(struct ref_delta){ id, step },
	              sizeof(struct ref_delta));
}

static int compare_ids(const void *left, const void *right)
{
	const struct ref_delta *a = left, *b = right;
	return (a->id > b->id) - (a->id < b->id);
}

int ref_deltas_write(struct ref_deltas *ref_deltas, enum object_kind kind, struct db *writer,
                     struct error *err)
{
	const char *sql = kind == OBJECT_CHUNK ? "UPDATE chunk SET refs = refs + ? WHERE id = ?"
	                                       : "UPDATE list SET refs = refs + ? WHERE id = ?";
	AUTO_BUFFER struct buffer taken = ref_deltas->steps[kind];
	ref_deltas->steps[kind] = (struct buffer){ 0 };
	if (taken.failed)
		return error_oom(err);
	struct ref_delta *steps = BUFFER_ITEMS(&taken, struct ref_delta);
	size_t count = BUFFER_COUNT(&taken, struct ref_delta);
	if (count > 1)
		qsort(steps, count, sizeof(*steps), compare_ids);

	int rc = 0;
	for (size_t at = 0; rc == 0 && at < count;) {
		int64_t id = steps[at].id, sum = 0;
		while (at < count && steps[at].id == id)
			sum += steps[at++].step;
		if (sum != 0)
			rc = db_run(writer, sql, DB_ARGS(db_int(sum), db_int(id)), err);
	}
	return rc;
}

void ref_deltas_free(struct ref_deltas *ref_deltas)
{
	for (size_t kind = 0; kind < ARRAY_SIZE(ref_deltas->steps); kind++)
		buffer_free(&ref_deltas->steps[kind]);
}
