/* attribution.h - which command a changed path of a job's artifacts belongs to.
 *
 * A command's changes are counted from its base: the newest checkpoint when it starts. A path
 * belongs to the command that last wrote, named, removed or changed the mode of the file or link
 * there. It belongs to no command if the host, an upload, or a process of an ended command did
 * that.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/tree/tree.h"

/* Whether a file or a link has changed since the newest checkpoint. */
bool volume_changed_since_checkpoint(struct volume *volume);

/* Call this before the command starts, and history_add() when it has ended. */
MUST_CHECK int volume_begin_command(struct volume *volume, uint32_t command, struct error *err);

/* The changes of the command that a checkpoint ends, from history_add(). Start it zeroed. */
struct command_changes {
	uint32_t base;  /* The number of the base checkpoint. */
	bool is_shared; /* Others have changed files since the base. */
	/* The records that changed since the last checkpoint are exactly this command's. */
	bool is_whole_epoch;
	/* Unless `is_whole_epoch`: the command's paths, each with its NUL. They needn't differ from
	 * the base, as when it wrote the same bytes again. The caller frees the buffer. */
	struct buffer paths;
};

/* The stored form of the paths of a command with `is_shared`: their hashes, sorted. */
void path_hashes_make(const struct buffer *paths, struct buffer *out_hashes);
bool path_hashes_have(const struct buffer *hashes, const char *path);
