/* members.h - the files of a directory or of a plain tar file that holds an image, by name.
 *
 * Ownership: `members` borrows the directory or the tar file. The ranges that it gives last until
 * members_close().
 */
#pragma once

#include "fs/base/buffer.h"
#include "tools/helpers/unpacker/blob_reader.h"

/* Initialize it as { .directory = fd }, or as { .directory = -1 } for members_index(). */
struct image_members {
	int directory;
	struct buffer opened; /* descriptors of the directory's files */
	struct buffer index;  /* of the tar file, sorted by name */
	bool is_cut;          /* the tar file has more entries than MEMBERS_MAX */
};

enum {
	MEMBERS_MAX = 100000
};

/* Reads the headers of a tar file. Confine the process first. */
MUST_CHECK int members_index(struct image_members *members, const struct file_range *tar,
                             struct error *err);

/* Whether a regular file has that name, which must be clean. */
bool members_has(const struct image_members *members, const char *name);

/* Finds a regular file, and follows links. -ENOENT if there is none. */
MUST_CHECK int members_find(struct image_members *members, const char *name,
                            struct file_range *out_range, struct error *err);

/* Replaces the content of `out` with that of a file. -EFBIG past `limit` bytes. */
MUST_CHECK int members_read(struct image_members *members, const char *name, uint64_t limit,
                            struct buffer *out, struct error *err);

void members_close(struct image_members *members);

#define AUTO_MEMBERS CLEANUP(members_close)
