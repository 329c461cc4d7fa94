/* Pruning: deleting removed volumes, and the versioned rows that no layer shows any more.
 *
 * A removed volume first loses its layers, which leaves their sources stale. A stale volume that no
 * layer names is then deleted whole, and any other is searched for rows that no layer shows.
 */
#include "fs/store/gc/gc.h"

#include <stdio.h>

struct prune_step {
	struct pruner *pruner;
	int64_t limit;
};

/* Runs the statements in turn until the step's limit is used up. Each takes the volume and the
 * number of rows that it may still change. */
static int run_within_limit(struct db *db, const char *const *statements, int64_t volume,
                            struct prune_step *step, struct error *err)
{
	for (; *statements && step->limit > 0; statements++) {
		int rc = db_run(db, *statements, DB_ARGS(db_int(volume), db_int(step->limit)), err);
		if (rc < 0)
			return rc;
		step->limit -= sqlite3_changes(db_handle(db));
	}
	return 0;
}

#define DELETE_SOME(table, owner, key)                                                             \
	"DELETE FROM " table " WHERE " owner " = ?1 AND (" key ") IN"                              \
	" (SELECT " key " FROM " table " WHERE " owner " = ?1 LIMIT ?2)"

static const char *const detach_statements[] = {
	"UPDATE volume SET dead = 1 WHERE id IN (SELECT v.id FROM checkpoint c"
	" CROSS JOIN volume v ON v.id = c.volume WHERE c.job = ?1 AND NOT v.dead LIMIT ?2)",
	"UPDATE volume SET dead = 1 WHERE id IN (SELECT v.id FROM checkpoint c"
	" CROSS JOIN volume v ON v.id = c.root WHERE c.job = ?1 AND NOT v.dead LIMIT ?2)",
	DELETE_SOME("checkpoint", "job", "number"),
	DELETE_SOME("events", "job", "last_id"),
	NULL,
};

/* The two statements run together, whatever the limit. */
static int drop_layers(struct db *db, int64_t volume, struct error *err)
{
	const struct db_value *args = DB_ARGS(db_int(volume));
	int rc = db_run(db,
	                "UPDATE volume SET stale = stale + 1, dead = iif(id = ?1, 2, dead)"
	                " WHERE id IN (SELECT source FROM layer WHERE volume = ?1 UNION SELECT ?1)",
	                args, err);
	return rc ?: db_run(db, "DELETE FROM layer WHERE volume = ?", args, err);
}

static const char *const delete_statements[] = {
	DELETE_SOME("record", "volume", "path"),
	DELETE_SOME("entry", "volume", "parent, id"),
	DELETE_SOME("xattrs", "volume", "ino"),
	DELETE_SOME("inode", "volume", "ino"),
	DELETE_SOME("command", "volume", "id"),
	"DELETE FROM volume WHERE id = ?1 AND ?2",
	NULL,
};

/* Each statement takes the volume, the key after which to start, and the last key or the limit. */
#define FIND_LAST(table, key)                                                                      \
	"SELECT max(" key ") FROM (SELECT " key " FROM " table " WHERE volume = ?1 AND " key       \
	" > ?2 ORDER BY " key " LIMIT ?3)"
#define DELETE_IN_RANGE(table, key)                                                                \
	"DELETE FROM " table " AS r WHERE volume = ?1 AND " key " > ?2 AND " key " <= ?3 AND "

/* A row is in the layers that end from its epoch up to that of the next row with its key. */
#define IS_IN_NO_LAYER(table, same)                                                                \
	"NOT EXISTS (SELECT 1 FROM layer WHERE source = ?1 AND upto >= r.epoch AND upto <"         \
	" (SELECT ifnull(min(epoch), 0x7fffffffffffffff) FROM " table " n"                         \
	" WHERE n.volume = ?1 AND " same " AND n.epoch > r.epoch))"

/* Of a removed job, forks keep only what they haven't all replaced. What is replaced in a fork's
 * oldest checkpoint is in its later ones too, so those needn't be asked. */
#define WITH_OLDEST                                                                                \
	"WITH oldest AS MATERIALIZED (SELECT l.volume, l.upto, min(own.upto) FROM layer l"         \
	" CROSS JOIN layer own ON own.volume = l.volume"                                           \
	" AND own.source = (SELECT max(source) FROM layer WHERE volume = l.volume)"                \
	" WHERE l.source = ?1 GROUP BY own.source, l.upto) "
#define IS_REPLACED_IN_FORKS(table, same)                                                          \
	"(SELECT dead FROM volume WHERE id = ?1) AND NOT gone"                                     \
	" AND NOT EXISTS (SELECT 1 FROM oldest l WHERE l.upto >= r.epoch"                          \
	" AND NOT EXISTS (SELECT 1 FROM layer m CROSS JOIN " table " n ON n.volume = m.source"     \
	" AND " same " AND n.epoch > r.epoch AND n.epoch <= m.upto WHERE m.volume = l.volume))"

/* A tombstone is of use only while there is an earlier row for it to hide. */
#define HIDES_NOTHING(table, same)                                                                 \
	"gone AND NOT EXISTS (SELECT 1 FROM " table " n WHERE n.volume IN (SELECT b.source"        \
	" FROM layer a CROSS JOIN layer b USING (volume) WHERE a.source = ?1)"                     \
	" AND " same " AND n.epoch < r.epoch)"

#define VERSIONED(table, key, same)                                                                \
	{                                                                                          \
		FIND_LAST(table, key), DELETE_IN_RANGE(table, key) IS_IN_NO_LAYER(table, same),    \
			WITH_OLDEST DELETE_IN_RANGE(table, key) IS_REPLACED_IN_FORKS(table, same), \
			DELETE_IN_RANGE(table, key) HIDES_NOTHING(table, same)                     \
	}

static const struct versioned_table {
	const char *find_last, *delete_hidden, *delete_replaced, *delete_tombstones;
} tables[] = {
	VERSIONED("inode", "ino", "n.ino = r.ino"),
	VERSIONED("xattrs", "ino", "n.ino = r.ino"),
	VERSIONED("entry", "parent", "n.parent = r.parent AND n.id = r.id"),
	VERSIONED("record", "path", "n.path = r.path"),
};

/* Any number sorts before any path, so `after` starts every table. */
static struct db_value position_of(const struct pruner *pruner)
{
	return pruner->after_path[0] ? db_name(pruner->after_path) : db_int(pruner->after);
}

/* Advances the position by `limit` rows, or to the next table. */
static int advance(struct db *db, const struct pruner *from, int64_t limit, struct pruner *to,
                   struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int rc = db_first(db, tables[from->table].find_last,
	                  DB_ARGS(db_int(from->volume), position_of(from), db_int(limit)), &row,
	                  err);
	if (rc < 0)
		return rc;
	if (sqlite3_column_type(row, 0) == SQLITE_NULL)
		*to = (struct pruner){ from->volume, from->stale, from->table + 1 };
	else if (sqlite3_column_type(row, 0) == SQLITE_INTEGER)
		to->after = sqlite3_column_int64(row, 0);
	else
		(void)snprintf(to->after_path, sizeof(to->after_path), "%s",
		               db_column_text(row, 0));
	return 0;
}

static int search_some(struct db *db, struct prune_step *step, struct error *err)
{
	struct pruner *pruner = step->pruner, from = *pruner;
	if (from.table == ARRAY_SIZE(tables)) {
		*pruner = (struct pruner){ .volume = from.volume };
		return db_run(db, "UPDATE volume SET stale = stale - ? WHERE id = ?",
		              DB_ARGS(db_int(from.stale), db_int(from.volume)), err);
	}
	int rc = advance(db, &from, step->limit, pruner, err);
	if (rc < 0 || pruner->table != from.table)
		return rc;
	step->limit = 0;
	const struct db_value *args =
		DB_ARGS(db_int(from.volume), position_of(&from), position_of(pruner));
	const struct versioned_table *table = &tables[from.table];
	rc = db_run(db, table->delete_hidden, args, err);
	if (rc < 0)
		return rc;
	rc = db_run(db, table->delete_replaced, args, err);
	return rc ?: db_run(db, table->delete_tombstones, args, err);
}

/* Volumes take turns, since one may go stale again as fast as it is searched. */
static int choose_stale(struct db *db, struct pruner *pruner, struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int rc = db_first(
		db,
		"SELECT id, stale FROM volume WHERE id = ifnull("
		"(SELECT min(id) FROM volume INDEXED BY volume_stale WHERE stale AND id > ?),"
		" (SELECT min(id) FROM volume INDEXED BY volume_stale WHERE stale))",
		DB_ARGS(db_int(pruner->volume)), &row, err);
	if (rc > 0)
		*pruner = (struct pruner){ sqlite3_column_int64(row, 0),
			                   sqlite3_column_int64(row, 1) };
	return MIN(rc, 0);
}

static int find_work(struct db *db, struct pruner *pruner, int64_t *out_dead, struct error *err)
{
	int rc =
		db_integer(db, "SELECT id FROM volume WHERE dead = 1 LIMIT 1", NULL, out_dead, err);
	if (rc == 0 && !*out_dead && !pruner->stale)
		rc = choose_stale(db, pruner, err);
	return rc ?: *out_dead || pruner->stale;
}

static int clear_stale(struct db *db, struct prune_step *step, struct error *err)
{
	int64_t volume = step->pruner->volume, shown = 0;
	int rc = db_integer(db, "SELECT 1 FROM layer WHERE source = ?", DB_ARGS(db_int(volume)),
	                    &shown, err);
	if (rc < 0 || shown)
		return rc ?: search_some(db, step, err);
	step->pruner->stale = 0;
	return run_within_limit(db, delete_statements, volume, step, err);
}

static int detach_volume(struct db *db, int64_t volume, struct prune_step *step, struct error *err)
{
	int rc = run_within_limit(db, detach_statements, volume, step, err);
	return rc == 0 && step->limit-- > 0 ? drop_layers(db, volume, err) : rc;
}

static int prune_rows(struct db *db, void *context, struct error *err)
{
	struct prune_step *step = context;
	int64_t dead = 0;
	int rc = 0;
	while (rc == 0 && step->limit > 0 && (rc = find_work(db, step->pruner, &dead, err)) > 0)
		rc = dead ? detach_volume(db, dead, step, err) : clear_stale(db, step, err);
	return rc;
}

int prune_some(struct db *writer, struct pruner *pruner, int64_t limit, struct error *err)
{
	int rc = find_work(writer, pruner, &(int64_t){ 0 }, err);
	if (rc <= 0)
		return rc;
	return db_transaction(writer, prune_rows, &(struct prune_step){ pruner, limit }, err) ?: 1;
}
