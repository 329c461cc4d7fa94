/* catalog.h - the names and volumes of all jobs, or of all spaces, in memory, so that they list
 * without the store.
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
	/* Of its artifacts, and the job's own number: a later job has a higher one. */
	int64_t volume;
	int64_t logs;
	int64_t created_at;
	int64_t finished_at; /* 0 until its record is final */
	char name[ID_MAX + 1];
	char token[2 * TOKEN_BYTES + 1]; /* of a job: a second name, which nobody can guess */
	int64_t tenant;
	bool is_trial; /* it only tries a policy, so it is never the latest */

	/* Another host ran it, so its volume says only when it came here. */
	bool is_foreign;
	int64_t retention; /* how long that host keeps its jobs; 0 for ever */

	/* Of a job that has finished: its status, by its owner's numbering, and its files' size. */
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

/* The neighbours of a volume among the jobs of one tenant, or of ANY_TENANT. */
bool catalog_after(struct catalog *catalog, int64_t tenant, int64_t volume,
                   struct catalog_entry *out_entry);
bool catalog_before(struct catalog *catalog, int64_t tenant, int64_t volume,
                    struct catalog_entry *out_entry);

size_t catalog_count(struct catalog *catalog);

/* When a job was last added or removed, or the catalog made. */
int64_t catalog_changed_at(struct catalog *catalog);
