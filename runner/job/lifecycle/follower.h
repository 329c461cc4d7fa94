/* follower.h - waiting for a job's progress, through a descriptor that can be polled.
 *
 *	do {
 *		stage = follower_check(follower);
 *		... read what is new ...
 *	} while (stage != STAGE_FINISHED && poll(... follower_fd(follower) ...));
 *
 * Ownership: follower_new() hands you the follower and follower_free() ends it; NULL is fine. It
 *            borrows the job. A NULL job, as from job_get(), counts as finished.
 * Locking:   one thread at a time for each follower.
 */
#pragma once

#include "runner/job/job.h"

struct follower;

/* What wakes a follower, besides the next stage. */
enum follow_mode {
	FOLLOW_STAGE,
	FOLLOW_EVENTS,
	FOLLOW_LOGS
};

enum job_stage {
	STAGE_SUBMITTED,
	STAGE_RUNNING,
	STAGE_FINISHED /* its record, events and logs are final */
};

MUST_CHECK int follower_new(struct job *job, enum follow_mode interest,
                            struct follower **out_follower, struct error *err);
void follower_free(struct follower *follower);

/* The descriptor is readable when something has changed since the last follower_check(). */
int follower_fd(const struct follower *follower);
enum job_stage follower_check(struct follower *follower);
