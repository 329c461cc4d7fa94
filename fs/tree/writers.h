/* writers.h - which commands have a job's files open for writing, and marking those files
 * incomplete when a command is interrupted. A call costs time by the open files, not by the
 * volume's size.
 *
 * Locking: any thread may call.
 */
#pragma once

#include <sys/types.h>

#include "fs/tree/tree.h"

/* These are called, with the volume locked, when a file is opened or closed for writing, and when a
 * name, a size or a mode changes. */
struct writer_hooks {
	void *context;
	uint32_t (*command_of)(void *context, pid_t pid); /* 0 if the process is in no command. */
	/* Counts the processes that were killed without warning. A file is marked incomplete if it
	 * is closed after this count has risen, and wasn't written since. */
	uint64_t (*kills)(void *context);
};

/* The id of a job's command in the rows of any volume that has its files. */
int64_t command_id(const struct volume *volume, uint32_t command);

/* With NULL it returns once the previous hooks are out of use. */
void volume_set_writer_hooks(struct volume *volume, const struct writer_hooks *writer_hooks);

enum {
	ALL_COMMANDS = 0
};

bool volume_has_writers(struct volume *volume);

/* Marks as incomplete each file that the command has open for writing, now or later. */
void volume_mark_incomplete(struct volume *volume, uint32_t command);

/* The first records which files the command has open for writing. The second marks those files
 * incomplete, even if they were closed meanwhile. */
void volume_record_writers(struct volume *volume, uint32_t command);
void volume_mark_recorded_incomplete(struct volume *volume, uint32_t command);

/* For a command whose processes are all dead: waits until their handles are closed. */
void volume_wait_for_writers(struct volume *volume, uint32_t command);
