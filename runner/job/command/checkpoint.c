/* checkpoint.c - what follows a command's exit: its files are published, its checkpoint is taken,
 * and one commit makes all of that durable. This may take as long as hashing those files does. */
#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "fs/tree/freeze.h"
#include "fs/tree/history.h"
#include "fs/tree/quota.h"
#include "fs/tree/writers.h"
#include "runner/job/internal.h"

void job_trim_history(struct job *job)
{
	for (uint32_t number; history_trim(job->files.history, &number);)
		if (!(number & CHECKPOINT_AT_START))
			event_log_add(job->event_log, "checkpoint.dropped",
			              json_pack("{s:I}", "number", (json_int_t)number));
}

/* Makes the next checkpoint hold all that was written to the root. */
static int seal_root(struct job *job, bool with_hashes, struct error *err)
{
	struct volume *root = job_writable_root(job);
	if (!root)
		return 0;
	int rc = mount_write_back(job->jobs->mount, root, ALL_FILES, err);
	if (rc < 0)
		return rc;
	return with_hashes ? volume_finalize_files(root, err) : volume_seal(root, err);
}

int job_checkpoint_seed(struct job *job, struct error *err)
{
	volume_wait_for_writers(job->files.artifacts,
	                        ALL_COMMANDS); /* Init has closed the files that it copied. */
	int rc = publisher_flush(job->files.publisher, err) ?: seal_root(job, true, err);
	return rc < 0 ? rc : history_add(job->files.history, 0, NULL, err);
}

static bool runs_other_commands(const struct job_command *command)
{
	HOLD(&command->job->lock);
	return command->job->commands.busy > 1;
}

/* A start doesn't wait for another command's files to be hashed. If this checkpoint fails, the
 * command has an older base, and is still credited with its own paths alone. */
void command_checkpoint_start(struct job_command *command)
{
	struct job *job = command->job;
	if (job_end_reason(job) != END_NONE ||
	    !volume_changed_since_checkpoint(job->files.artifacts))
		return;
	int rc = runs_other_commands(command) ? volume_seal(job->files.artifacts, NULL)
	                                      : publisher_flush(job->files.publisher, NULL);
	if (rc == 0)
		rc = seal_root(job, false, NULL);
	HOLD(&job->files.history_lock);
	if (rc == 0)
		IGNORE_RESULT(history_add(job->files.history,
		                          CHECKPOINT_AT_START | command->status.number, NULL,
		                          NULL));
}

/* A program may ignore a failed write, but its command mustn't then look as if all was stored. */
static int check_volume(struct volume *volume, uint64_t limit_hits, bool shared, struct error *err)
{
	struct volume_usage usage = volume_usage(volume);
	unsigned limits = shared || limit_hits > 0 ? usage.last : usage.limits_reached;
	return usage.limit_hits != limit_hits && limits & LIMIT_STORE_ERROR
	               ? volume_last_store_error(volume, err)
	               : 0;
}

/* A space has other writers, who needn't stop, so its files are only brought up to date. */
int job_check_stored(struct job *job, const struct limit_hits *before, struct error *err)
{
	int rc = check_volume(job->files.artifacts, before->artifacts, false, err)
	                 ?: check_volume(job->files.logs, before->logs, false, err);
	if (rc == 0 && job->files.root)
		rc = check_volume(job->files.root, before->root, false, err);
	for (size_t i = 0; i < job->plan.spec.space_count; i++) {
		if (job->plan.spec.spaces[i].read_only)
			continue;
		mount_quiesce(job->jobs->mount);
		rc = rc ?: mount_write_back(job->jobs->mount, job->files.spaces[i], ALL_FILES, err);
		rc = rc ?: check_volume(job->files.spaces[i], before->spaces[i], true, err);
		int sealed = volume_seal(job->files.spaces[i], rc == 0 ? err : NULL);
		rc = rc ?: sealed;
	}
	return rc;
}

static void emit_finished(struct job_command *command, struct change_counts counts)
{
	event_log_add(command->job->event_log, "command.finished",
	              json_pack("{s:I, s:o, s:i, s:s, s:I, s:I, s:I}", "number",
	                        (json_int_t)command->status.number, "argv",
	                        record_argv((const char *const *)command->argv), "exit_code",
	                        outcome_exit_code(&command->outcome), "end_reason",
	                        outcome_reason(&command->outcome), "added",
	                        (json_int_t)counts.added, "changed", (json_int_t)counts.changed,
	                        "removed", (json_int_t)counts.removed));
}

static void fail_with_store_error(struct job_command *command, const struct error *cause)
{
	command->outcome = (struct job_outcome){ END_STORE_ERROR, .error = *cause };
}

static void take_checkpoint(struct job_command *command, bool last)
{
	struct job *job = command->job;
	struct error err;
	HOLD(&job->files.checkpoint_lock);
	int rc = publisher_flush(job->files.publisher, &err) ?: seal_root(job, true, &err);
	HOLD(&job->files.history_lock);
	struct change_counts counts = publisher_counts(job->files.publisher);
	struct command_changes changes = { 0 };
	if (rc == 0)
		rc = history_add(job->files.history, command->status.number, &changes, &err);
	if (rc == 0 && !changes.is_whole_epoch)
		rc = jobs_count_changes(job->jobs, &job->entry, command->status.number,
		                        &changes.paths, &counts, &err);
	buffer_free(&changes.paths);
	if (rc < 0)
		fail_with_store_error(command, &err);
	if (rc < 0 && last)
		job->files.store_fault = err;
	emit_finished(command, counts);
	job_trim_history(job);
	HOLD(&job->lock);
	command->status.changes = counts.added + counts.changed + counts.removed;
	command->status.shares_events = !changes.is_whole_epoch;
}

/* The store may refuse mapped pages too, so they are written back before the check. */
static int store_output(struct job_command *command, struct error *err)
{
	struct job *job = command->job;
	int rc = mount_write_back(job->jobs->mount, job->files.artifacts, ALL_FILES, err);
	if (rc == 0)
		rc = volume_seal(job->files.logs, err);
	return rc ?: job_check_stored(job, &command->limit_hits, err);
}

/* For the commands that end with their job (`last`), the job's finalizer stores the output and
 * commits. */
void command_checkpoint_end(struct job_command *command, bool last)
{
	struct job *job = command->job;
	struct error err;
	egress_drain_reports(job_egress(job));
	if (!last && store_output(command, &err) < 0)
		fail_with_store_error(command, &err);
	take_checkpoint(command, last);
	if (!last && store_sync(job->jobs->store, &err) < 0)
		fail_with_store_error(command, &err);
}
