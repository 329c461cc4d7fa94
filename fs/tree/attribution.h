/* attribution.h - which command a changed path of a job's artifacts belongs to.
 *
 * A command's changes are counted from its base, which is the newest checkpoint when it starts. A
 * path belongs to whoever last wrote, named, removed or changed the mode of the file or link there.
 * That is no command if it was the host, an upload, or a process whose command has ended.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/tree/tree.h"

/* Whether a file or a link has changed since the newest checkpoint. */
bool volume_changed_since_checkpoint(struct volume *volume);

/* Call it before the command starts, and history_add() when it has ended. */
MUST_CHECK int volume_begin_command(struct volume *volume, uint32_t command, struct error *err);

/* What history_add() found out about the command that the checkpoint ends. Start it zeroed. */
struct command_changes {
	uint32_t base;
	bool is_shared;      /* others have changed files since the base */
	bool is_whole_epoch; /* the records that changed since the last checkpoint are just its own
	                      */
	/* If they aren't: the paths that belong to it, each with its NUL. They needn't differ from
	 * the base, as after writing the same bytes. The caller frees them. */
	struct buffer paths;
};

/* The paths of a shared command as they are stored: their hashes, in order. */
void path_hashes_make(const struct buffer *paths, struct buffer *out_hashes);
bool path_hashes_have(const struct buffer *hashes, const char *path);
