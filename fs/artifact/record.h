/* record.h - the record that makes a regular file an artifact.
 *
 * An artifact's id is "art_", its job's nonce, and a hash of its path, 32 hex digits together. So
 * it lasts as long as the path does, whatever is renamed over it, with nothing to look up.
 */
#pragma once

#include "fs/tree/tree.h"

enum {
	JOB_NONCE_BYTES = 16 - PATH_KEY_BYTES
};

/* For tree_open(). */
record_writer artifact_write_record;
