/* catalog.h - the names and volumes of all jobs, or of all spaces. A catalog is in memory, so
 * listing it doesn't read the store.
 *
 * Ownership: catalog_new() hands you the catalog, or NULL for no memory; catalog_free() takes NULL.
 * Locking:   any thread may call.
 */
#pragma once

#include "fs/base/path.h"

struct catalog;

enum {
	ANY_TENANT = 0,
	TOKEN_BYTES = 16,
};

struct catalog_entry {
	/* The volume of the job's artifacts. It also numbers the job: a later job has a higher
	 * one. */
	int64_t volume;
	int64_t logs; /* The volume of the job's logs. */
	int64_t root; /* The volume of its changes to its root, or 0. */
	int64_t created_at;
	int64_t finished_at; /* 0 until the job's record is final. */
	char name[ID_MAX + 1];
	char token[2 * TOKEN_BYTES + 1]; /* A job's second name, which nobody can guess. */
	int64_t tenant;
	bool is_trial; /* The job only tries a policy, so it is never the latest. */

	/* Another host ran the job, so its volume's number only says when it was imported. */
	bool is_foreign;
	int64_t retention; /* How long that host keeps its jobs; 0 for ever. */

	/* Set once the job has finished: its status, as the catalog's user numbers them, and the
	 * size of its files. */
	unsigned status;
	uint64_t bytes;
};

struct catalog *catalog_new(void);
void catalog_free(struct catalog *catalog);

/* -EEXIST if the name is taken. */
MUST_CHECK int catalog_add(struct catalog *catalog, const struct catalog_entry *entry);
void catalog_finish(struct catalog *catalog, int64_t volume, int64_t finished_at, unsigned status,
                    uint64_t bytes);
void catalog_rename(struct catalog *catalog, int64_t volume, const char *free_name);
void catalog_remove(struct catalog *catalog, int64_t volume);

/* Each returns whether there is such a job. */
bool catalog_find(struct catalog *catalog, const char *name, struct catalog_entry *out_entry);
bool catalog_find_token(struct catalog *catalog, const char *token,
                        struct catalog_entry *out_entry);
bool catalog_get(struct catalog *catalog, int64_t volume, struct catalog_entry *out_entry);
bool catalog_next(struct catalog *catalog, int64_t after_volume, struct catalog_entry *out_entry);
bool catalog_latest(struct catalog *catalog, int64_t tenant, struct catalog_entry *out_entry);

/* The next job after, or before, a volume, among the jobs of one tenant or of ANY_TENANT. */
bool catalog_after(struct catalog *catalog, int64_t tenant, int64_t volume,
                   struct catalog_entry *out_entry);
bool catalog_before(struct catalog *catalog, int64_t tenant, int64_t volume,
                    struct catalog_entry *out_entry);

size_t catalog_count(struct catalog *catalog);

/* When a job was last added or removed, or the catalog made. */
int64_t catalog_changed_at(struct catalog *catalog);
