/* Opening jobs.db for writing: checking its format, and creating or migrating its tables. */
#include "fs/store/internal.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/store/store.h"

#define APPLICATION_ID 0x6a6f6273 /* "jobs" */

static const char tables[] =
#include "fs/store/schema.sql.inc"
	;

static const char migration_from_1[] =
#include "fs/store/migrate-1.sql.inc"
	;

/* secure_delete, which Debian turns on, would write every freed page once more. It could promise
 * nothing anyway, as the same bytes pass through the log and the packs. */
static const char writer_setup[] = "PRAGMA secure_delete = OFF;"
				   "PRAGMA synchronous = FULL;"
				   "PRAGMA cache_size = -16384;"
				   "PRAGMA temp_store = MEMORY;"
				   "PRAGMA journal_size_limit = 4194304;"
				   "PRAGMA journal_mode = WAL;";

/* The start of every SQLite file; numbers are big-endian. */
struct sqlite_header {
	char magic[16];
	uint32_t unread[11];
	uint32_t user_version;
	uint32_t incremental_vacuum;
	uint32_t application_id;
};

static int check_format(const char *path, int64_t application, int64_t format, struct error *err)
{
	if (format > STORE_FORMAT)
		return error_msg(err, EPROTONOSUPPORT,
		                 "'%s' has format %lld, which is newer than this jobfs reads (%d): "
		                 "upgrade jobfs; the store was left as it is",
		                 path, (long long)format, STORE_FORMAT);
	if (application != (format == 0 ? 0 : APPLICATION_ID))
		return error_msg(err, EINVAL, "'%s' is another program's database", path);
	return 0;
}

/* Merely opening a database makes files beside it, so look at the plain bytes first. */
int schema_check(const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "open '%s'", path);
	struct sqlite_header header = { 0 };
	ssize_t got = pread(fd, &header, sizeof(header), 0);
	if (got < 0)
		return error_set(err, errno, "read '%s'", path);
	if (header.magic[0] == '\0') /* new, or its first write was cut short: SQLite can tell */
		return 0;
	if (memcmp(header.magic, "SQLite format 3", sizeof(header.magic)) != 0)
		return error_msg(err, EINVAL, "'%s' is not a SQLite database", path);
	return check_format(path, be32toh(header.application_id), be32toh(header.user_version),
	                    err);
}

/* Makes the tables of a new store, or migrates those of format 1. */
static int upgrade_format(struct db *db, void *old_format, struct error *err)
{
	char stamp[100];
	(void)snprintf(stamp, sizeof(stamp), "PRAGMA application_id = %d; PRAGMA user_version = %d",
	               APPLICATION_ID, STORE_FORMAT);
	int rc = db_script(db, *(int64_t *)old_format == 0 ? tables : migration_from_1, err);
	return rc < 0 ? rc : db_script(db, stamp, err);
}

/* The header may be older than the log, so ask again, without moving the log into the file. */
static int read_format(struct db *db, const char *path, int64_t *out_format, struct error *err)
{
	int64_t application = 0, objects = 0;
	sqlite3_db_config(db_handle(db), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	int rc = db_integer(db, "PRAGMA user_version", NULL, out_format, err);
	if (rc < 0)
		return rc;
	rc = db_integer(db, "PRAGMA application_id", NULL, &application, err);
	if (rc == 0 && *out_format == 0)
		rc = db_integer(db, "SELECT count(*) FROM sqlite_schema", NULL, &objects, err);
	if (rc < 0)
		return rc;
	rc = check_format(path, objects > 0 ? -1 : application, *out_format, err);
	if (rc < 0)
		return rc;
	sqlite3_db_config(db_handle(db), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
	return 0;
}

/* SQLite would create the file readable by all, and gives the files beside it the same mode. */
static int create_private(const char *path, struct error *err)
{
	if (mknod(path, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
		return error_set(err, errno, "create '%s'", path);
	return 0;
}

static int set_up_writer(struct db *db, const char *path, struct error *err)
{
	int64_t format = 0;
	int rc = read_format(db, path, &format, err);
	if (rc == 0 && format == 0)
		rc = db_script(db, "PRAGMA auto_vacuum = INCREMENTAL", err);
	if (rc < 0)
		return rc;
	rc = db_script(db, writer_setup, err);
	if (rc < 0 || format >= STORE_FORMAT)
		return rc;
	return db_transaction(db, upgrade_format, &format, err);
}

int schema_open(const char *path, struct db **out_db, struct error *err)
{
	int rc = schema_check(path, err) ?: create_private(path, err);
	if (rc < 0)
		return rc;
	struct db *db = NULL;
	rc = db_open(path, SQLITE_OPEN_READWRITE, "", &db, err);
	if (rc < 0)
		return rc;
	rc = set_up_writer(db, path, err);
	if (rc < 0) {
		db_close(db);
		return rc;
	}
	*out_db = db;
	return 0;
}
