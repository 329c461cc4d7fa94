/* internal.h - the volumes that a job writes. See runner/job/internal.h. */
#pragma once

#include "fs/artifact/publisher.h"
#include "fs/base/lock.h"
#include "runner/job/command/job_log.h"
#include "runner/sandbox/common/spec.h"

struct job_files {
	/* These are set at admission. */
	struct volume *artifacts, *logs;
	struct volume *root;                       /* The changes to its root; NULL for none. */
	struct volume *spaces[SANDBOX_SPACES_MAX]; /* Acquired; as many as the job's plan has. */
	struct job_log log_writers[2];             /* Of stdout and stderr. */

	bool is_seeded; /* The job may have files before its first command. Set before it runs. */
	struct publisher *publisher; /* Set before the job runs, and ended as it is finalized. */

	/* Serializes the checkpoints that end commands. */
	MUTEX(RANK_JOB_CHECKPOINT) checkpoint_lock;
	/* A failure in a checkpoint that had no commit of its own; code 0 for none. */
	struct error store_fault;

	/* Guards `history`. No file is hashed with it held. */
	MUTEX(RANK_JOB_HISTORY) history_lock;
	struct history *history;
};
