/* committer.h - the thread that writes jobs.db, in one transaction for all that has gathered. */
#pragma once

#include "fs/store/db.h"
#include "fs/store/store.h"

struct committer;

MUST_CHECK int committer_start(struct store *store, struct committer **out_committer,
                               struct error *err);
void committer_stop(struct committer *committer);

/* Has the next commit run this statement. That commit's snapshot is taken later than this call. */
void committer_add(struct committer *committer, const char *sql, const struct db_value *args);

/* Starts a commit without the usual wait for more. */
void committer_hurry(struct committer *committer);
