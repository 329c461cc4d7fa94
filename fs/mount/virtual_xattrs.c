/* The extended attributes `user.jobfs.*`, which show a finalized file's hash and record. They come
 * from the last commit, so a file has them by the time that its event is sent. */
#include <string.h>

#include "fs/base/text.h"
#include "fs/mount/internal.h"
#include "fs/store/content/content.h"
#include "fs/store/tables/record_rows.h"
#include "fs/tree/change_queue.h"

static const char *const names[] = { VIRTUAL_XATTR_PREFIX "sha256",
	                             VIRTUAL_XATTR_PREFIX "mime_type",
	                             VIRTUAL_XATTR_PREFIX "artifact_id",
	                             VIRTUAL_XATTR_PREFIX "status" };

/* The values, in the order of `names`. One that the file lacks is empty. */
struct virtual_xattrs {
	char values[ARRAY_SIZE(names)][128];
};

/* Skips a record with another hash, which is about to be replaced. */
static int copy_from_record(void *context, const struct artifact_row *row, struct error *err)
{
	struct virtual_xattrs *xattrs = context;
	const char *values[] = { row->sha256, row->mime_type, row->artifact_id, row->status };
	if (!row->sha256 || strcmp(row->sha256, xattrs->values[0]) != 0)
		return 0;
	for (size_t i = 1; i < ARRAY_SIZE(values); i++)
		(void)snprintf(xattrs->values[i], sizeof(xattrs->values[i]), "%s", values[i] ?: "");
	return 0;
}

static int find_values(struct mount *mount, struct volume *volume, uint64_t ino,
                       struct virtual_xattrs *xattrs, struct error *err)
{
	AUTO_FILE_SNAPSHOT struct file_snapshot file = { 0 };
	AUTO_BUFFER struct buffer hex = { 0 };
	struct blob_info blob = { 0 };
	enum volume_kind kind = volume_kind(volume);
	int rc = volume_snapshot_inode(volume, ino, &file, err);
	if (rc == 0 && S_ISREG(file.mode) && file.finalized)
		rc = blob_describe(mount->config.store, file.blob, &blob, err);
	if (rc < 0 || !blob.hashed)
		return rc;
	(void)snprintf(xattrs->values[0], sizeof(xattrs->values[0]), "%s",
	               text_hex(&hex, blob.sha256, sizeof(blob.sha256)));
	if (kind != VOLUME_ARTIFACTS && kind != VOLUME_CHECKPOINT)
		return 0;
	return artifact_row_of_inode(mount->config.store, volume_id(volume), ino, copy_from_record,
	                             xattrs, err);
}

int virtual_xattr_get(struct mount *mount, struct volume *volume, uint64_t ino, const char *name,
                      struct buffer *out_value, struct error *err)
{
	struct virtual_xattrs xattrs = { 0 };
	int rc = find_values(mount, volume, ino, &xattrs, err);
	if (rc < 0)
		return rc;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *value = xattrs.values[i];
		if (*value && strcmp(name, names[i]) == 0)
			return buffer_printf(out_value, "%s", value) ? 0 : error_oom(err);
	}
	return error_set(err, ENODATA, "get '%s'", name);
}

/* A file with no record gives its hash only when asked for it by name. So a file in a space lists
 * only the attributes that were set on it. */
int virtual_xattrs_list(struct mount *mount, struct volume *volume, uint64_t ino,
                        struct buffer *out_names, struct error *err)
{
	if (volume_kind(volume) == VOLUME_SPACE)
		return 0;
	struct virtual_xattrs xattrs = { 0 };
	int rc = find_values(mount, volume, ino, &xattrs, err);
	if (rc < 0)
		return rc;
	for (size_t i = 0; *xattrs.values[1] && i < ARRAY_SIZE(names); i++)
		buffer_append(out_names, names[i], strlen(names[i]) + 1);
	return out_names->failed ? error_oom(err) : 0;
}
