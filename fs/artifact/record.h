/* record.h - the rows that make a job's regular files artifacts.
 *
 * An artifact's id is "art_", its job's nonce, and the hashes of its directory's path and of its
 * name combined, 32 hex digits together. So it lasts as long as the path does, whatever is renamed
 * over it, with nothing to look up.
 */
#pragma once

#include "fs/tree/tree.h"

enum {
	JOB_NONCE_BYTES = 8
};

/* For tree_open(). */
folder_writer artifact_write_folder;
record_writer artifact_write_record;
