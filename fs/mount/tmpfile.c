/* O_TMPFILE in a job's root. Overlayfs copies files up that way, and logs a warning at each mount
 * of an upper directory that lacks it.
 *
 * libfuse 3.14 doesn't know the request TMPFILE, which has the arguments and the reply of CREATE.
 */
#include <inttypes.h>
#include <linux/fuse.h>

#include "fs/mount/internal.h"

void tmpfile_rewrite_request(const struct fuse_buf *request)
{
	struct fuse_in_header *header = request->mem;
	if (header->opcode == FUSE_TMPFILE)
		header->opcode = FUSE_CREATE;
}

/* The file briefly has a name beside upper/ and work/, where nobody looks. The kernel expects a
 * link count of 1, which it lowers itself. */
int tmpfile_make(struct volume *volume, const struct node_spec *spec, struct stat *out_stat,
                 struct error *err)
{
	if (volume_kind(volume) != VOLUME_ROOT)
		return error_set(err, EOPNOTSUPP, "make a file that has no name");
	uint64_t random;
	arc4random_buf(&random, sizeof(random));
	char name[2 * sizeof(random) + 1];
	(void)snprintf(name, sizeof(name), "%" PRIx64, random);
	return volume_make(volume, ROOT_INO, name, spec, out_stat, err)
	               ?: volume_remove(volume, ROOT_INO, name, false, spec->requester, err);
}
