/* The attributes `user.jobfs.*`, which say of a settled file what its record does. They come from
 * the last commit, so a file has them by the time that its event is sent. */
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

/* In that order; empty for one that the file lacks. */
struct badges {
	char values[ARRAY_SIZE(names)][128];
};

/* A record of other bytes is about to be replaced. */
static int take_record(void *context, const struct artifact_row *row, struct error *err)
{
	struct badges *badges = context;
	const char *values[] = { row->sha256, row->mime_type, row->artifact_id, row->status };
	if (!row->sha256 || strcmp(row->sha256, badges->values[0]) != 0)
		return 0;
	for (size_t i = 1; i < ARRAY_SIZE(values); i++)
		(void)snprintf(badges->values[i], sizeof(badges->values[i]), "%s", values[i] ?: "");
	return 0;
}

static int find_badges(struct mount *mount, struct volume *volume, uint64_t ino,
                       struct badges *badges, struct error *err)
{
	AUTO_FILE_SNAPSHOT struct file_snapshot file = { 0 };
	AUTO_BUFFER struct buffer hex = { 0 };
	struct blob_info facts = { 0 };
	enum volume_kind kind = volume_kind(volume);
	int rc = volume_snapshot_inode(volume, ino, &file, err);
	if (rc == 0 && S_ISREG(file.mode) && file.finalized)
		rc = blob_describe(mount->config.store, file.blob, &facts, err);
	if (rc < 0 || !facts.hashed)
		return rc;
	(void)snprintf(badges->values[0], sizeof(badges->values[0]), "%s",
	               text_hex(&hex, facts.sha256, sizeof(facts.sha256)));
	if (kind != VOLUME_ARTIFACTS && kind != VOLUME_CHECKPOINT)
		return 0;
	return artifact_row_of_inode(mount->config.store, volume_id(volume), ino, take_record,
	                             badges, err);
}

int virtual_xattr_get(struct mount *mount, struct volume *volume, uint64_t ino, const char *name,
                      struct buffer *out_value, struct error *err)
{
	struct badges badges = { 0 };
	int rc = find_badges(mount, volume, ino, &badges, err);
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(names); i++)
		if (*badges.values[i] && strcmp(name, names[i]) == 0)
			return buffer_printf(out_value, "%s", badges.values[i]) ? 0
			                                                        : error_oom(err);
	return rc ?: error_set(err, ENODATA, "get '%s'", name);
}

/* A file with no record tells its hash only when asked by name, so a space lists what was set. */
int virtual_xattrs_list(struct mount *mount, struct volume *volume, uint64_t ino,
                        struct buffer *out_names, struct error *err)
{
	struct badges badges = { 0 };
	int rc = volume_kind(volume) == VOLUME_SPACE
	                 ? 0
	                 : find_badges(mount, volume, ino, &badges, err);
	for (size_t i = 0; *badges.values[1] && i < ARRAY_SIZE(names); i++)
		buffer_append(out_names, names[i], strlen(names[i]) + 1);
	return rc ?: out_names->failed ? error_oom(err) : 0;
}
