/* writers.h - who has a job's files open for writing, and cutting them off. Each call costs what is
 * open, not what the volume holds.
 *
 * Locking: any thread may call.
 */
#pragma once

#include <sys/types.h>

#include "fs/tree/tree.h"

/* Asked, with the volume locked, when a file is opened or closed for writing, and when a name, a
 * size or a mode changes. */
struct writer_hooks {
	void *context;
	uint32_t (*command_of)(void *context, pid_t pid); /* 0 if it is none's */
	/* A count of the processes that were killed without warning. A file that is closed after it
	 * has risen, and wasn't written since, is cut off. */
	uint64_t (*kills)(void *context);
};

/* What stands for a job's command in the rows of any volume that has its files. */
int64_t command_id(const struct volume *volume, uint32_t command);

/* With NULL it returns once the previous witness is no longer in use. */
void volume_set_writer_hooks(struct volume *volume, const struct writer_hooks *writer_hooks);

enum {
	ALL_COMMANDS = 0
};

bool volume_has_writers(struct volume *volume);

/* Marks as cut off each file that the command has open for writing, now or later. */
void volume_mark_incomplete(struct volume *volume, uint32_t command);

/* Notes which files it has open for writing, and later marks those as cut off after all. */
void volume_record_writers(struct volume *volume, uint32_t command);
void volume_mark_recorded_incomplete(struct volume *volume, uint32_t command);

/* For a command whose processes are all dead: waits until their handles are closed. */
void volume_wait_for_writers(struct volume *volume, uint32_t command);
