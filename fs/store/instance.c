/* Telling a copy of a store from the store itself, by the file `instance`. See internal.h. */
#include "fs/store/internal.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/store/committer.h"
#include "fs/store/reader_pool.h"

#define INSTANCE "instance"
#define NEXT_INSTANCE "instance.new"

/* Returns 0 if the file is missing or its file system keeps no birth times. */
static int64_t birth_time(const struct store *store, const char *name)
{
	struct statx file;
	if (statx(store->dir_fd, name, 0, STATX_BTIME, &file) < 0 || !(file.stx_mask & STATX_BTIME))
		return 0;
	return file.stx_btime.tv_sec * SECOND + file.stx_btime.tv_nsec;
}

/* Identifies a file by its birth time, or else by a mix of its inode number and what tells apart
 * the files that have had that number. A rename or a chown changes none of these. Returns 0 if the
 * file is missing. */
static int64_t file_id(const struct store *store, const char *name)
{
	struct stat file;
	if (fstatat(store->dir_fd, name, &file, 0) < 0)
		return 0;
	uint32_t generation[2] = { 0 }; /* an int, though the request is declared with a long */
	AUTO_CLOSE int fd = openat(store->dir_fd, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	(void)ioctl(fd, FS_IOC_GETVERSION, generation); /* NFS has none */
	uint64_t modified = (uint64_t)file.st_mtim.tv_sec * SECOND + (uint64_t)file.st_mtim.tv_nsec;
	int64_t born = birth_time(store, name);
	return born ?: (int64_t)(file.st_ino ^ (uint64_t)generation[0] << 32 ^ modified);
}

/* Ends a renewal: the next file replaces the old one if jobs.db has recorded it. */
static int finish_renewal(struct store *store, int64_t *out_recorded, struct error *err)
{
	int rc = db_integer(store->writer, "SELECT file_id FROM instance", NULL, out_recorded, err);
	if (rc == 0 && *out_recorded && *out_recorded == file_id(store, NEXT_INSTANCE) &&
	    renameat(store->dir_fd, NEXT_INSTANCE, store->dir_fd, INSTANCE) < 0)
		return error_set(err, errno, "replace the store's file '" INSTANCE "'");
	return rc;
}

static int renew(struct store *store, int64_t restored_upto, struct error *err)
{
	int64_t recorded = 0;
	int rc = finish_renewal(store, &recorded, err);
	if (rc < 0)
		return rc;
	unlinkat(store->dir_fd, NEXT_INSTANCE, 0);
	if (mknodat(store->dir_fd, NEXT_INSTANCE, S_IFREG | 0600, 0) < 0 ||
	    fsync(store->dir_fd) < 0)
		return error_set(err, errno, "create the store's file '" NEXT_INSTANCE "'");
	rc = db_run(store->writer, "INSERT OR REPLACE INTO instance VALUES (1, ?, ?)",
	            DB_ARGS(db_int(file_id(store, NEXT_INSTANCE)), db_int(restored_upto)), err);
	if (rc < 0)
		return rc;
	store->restored_upto = restored_upto;
	return finish_renewal(store, &recorded, err);
}

int instance_renew(struct db *db, void *context, struct error *err)
{
	struct store *store = context;
	return renew(store, store->restored_upto, err);
}

/* Returns 1 if the store is a copy, and 0 if not. Format 1 recorded no file, but a copy of its
 * jobs.db is younger than every job in it. */
static int is_copy(struct store *store, struct error *err)
{
	int64_t recorded = 0, newest_job = 0;
	int rc = finish_renewal(store, &recorded, err);
	if (rc < 0 || recorded != file_id(store, INSTANCE))
		return rc ?: 1;
	if (recorded)
		return 0;
	int64_t born = birth_time(store, "jobs.db");
	rc = db_integer(store->writer, "SELECT max(created_at) FROM job", NULL, &newest_job, err);
	return rc ?: born == 0 || born > newest_job;
}

int instance_open(struct store *store, struct error *err)
{
	int64_t upto = 0;
	int rc = is_copy(store, err);
	/* The mark is the number of a job that still exists, since higher numbers may be given out
	 * again. */
	if (rc >= 0)
		rc = db_integer(store->writer,
		                "SELECT max(volume) FROM job WHERE volume <="
		                " iif(?, 1 << 62, (SELECT restored_upto FROM instance))",
		                DB_ARGS(db_int(rc)), &upto, err);
	if (rc < 0)
		return rc;
	store->restored_upto = upto;
	/* A store on a full disk must still open. */
	IGNORE_RESULT(renew(store, upto, NULL));
	return 0;
}

bool store_is_restored_job(struct store *store, int64_t job)
{
	return job <= store->restored_upto;
}

int store_count_restored_jobs(struct store *store, uint64_t *out_count, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query, "SELECT count(*) FROM job WHERE volume <= ?",
	                           DB_ARGS(db_int(store->restored_upto)), err);
	if (rc > 0)
		*out_count = db_column_count(query.row, 0);
	return MIN(rc, 0);
}

static int forget_restore(struct db *db, void *store, struct error *err)
{
	return renew(store, 0, err);
}

int store_confirm_restore(struct store *store, struct error *err)
{
	return committer_run(store->committer, forget_restore, store, err);
}
