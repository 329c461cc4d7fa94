#include "fs/tree/quota.h"

#include <stdlib.h>
#include <string.h>

#include "fs/store/content/content.h"
#include "fs/tree/internal.h"

/* Names, link targets and extended attributes take memory and rows, but don't count in the quota of
 * bytes, and hard links don't count in the quota of files. So they have a budget of their own. */
#define NAME_BYTES_BASE (16 * MIB)
enum {
	NAME_BYTES_PER_FILE = 400,
	ENTRY_BYTES = 128,
	RECORD_BYTES = 400
};

/* A root has as many files as ext4 would give a disk of its size. */
#define ROOT_BYTES_PER_FILE (16 * KIB)
enum {
	ROOT_FILES_MIN = 10000
};

#define UNLINKED_BYTES_ALLOWED (256 * MIB)

static bool is_open(const struct node *node)
{
	return S_ISREG(node->row.mode) && node->file && node->file->handles > 0;
}

static void account(struct volume *volume, const struct node *node, int sign)
{
	ASSERT_HELD(&volume->lock);
	bool regular = S_ISREG(node->row.mode);
	bool open = is_open(node);
	uint64_t one = (uint64_t)(int64_t)sign, bytes = regular ? one * node->row.size : 0;
	if (node->row.nlink == 0 && !open) {
		volume->unlinked_bytes += bytes;
	} else if (node->row.ino != ROOT_INO) {
		volume->row.bytes += bytes;
		volume->row.files += one;
	}
	if (node->row.nlink == 0 && open)
		volume->orphans += one;
	if (regular) {
		volume->row.file_names += one * node->row.nlink;
		volume->row.incomplete_names += node->row.incomplete ? one * node->row.nlink : 0;
	}
}

void quota_add_node(struct volume *volume, const struct node *node)
{
	account(volume, node, 1);
}

void quota_subtract_node(struct volume *volume, const struct node *node)
{
	account(volume, node, -1);
}

void quota_subtract_orphans(struct volume *volume, struct volume_row *totals)
{
	ASSERT_HELD(&volume->lock);
	LIST_EACH (link, &volume->unlinked_nodes) {
		const struct node *node = CONTAINER_OF(link, struct node, unlinked_link);
		if (!is_open(node))
			continue;
		totals->bytes -= node->row.size;
		totals->files--;
	}
}

bool quota_totals_match_nodes(struct volume *volume)
{
	uint64_t bytes = 0, files = 0;
	for (struct node *node = node_walk(volume, NULL); node; node = node_walk(volume, node)) {
		if (node->row.ino == ROOT_INO || (node->row.nlink == 0 && !is_open(node)))
			continue;
		bytes += S_ISREG(node->row.mode) ? node->row.size : 0;
		files++;
	}
	return bytes == volume->row.bytes && files == volume->row.files;
}

/* An artifact's record has its whole path. */
uint64_t quota_name_cost(const struct node *parent, const char *name)
{
	return ENTRY_BYTES + name_path_size(parent, name);
}

/* A record stores its path exactly, in an index, in an event, and with three bytes for each byte
 * that isn't UTF-8. */
uint64_t quota_record_cost(uint64_t name_cost)
{
	return RECORD_BYTES + 8 * (name_cost - ENTRY_BYTES);
}

/* Includes the name's other rows, and their passage through SQLite's write-ahead log. */
uint64_t quota_row_cost(uint64_t name_cost)
{
	return 16 * name_cost;
}

static bool is_near_quota(struct volume *volume, uint64_t bytes)
{
	HOLD(&volume->lock);
	const struct volume_row *row = &volume->row;
	return row->bytes + bytes > row->quotas.bytes || row->files >= row->quotas.files;
}

void quota_wait_for_releases(struct volume *volume, uint64_t bytes)
{
	ASSERT_NOT_HELD(&volume->lock);
	if (volume->orphans > 0 && is_near_quota(volume, bytes))
		volume->tree->hooks.drain_requests();
}

static int refuse(struct volume *volume, enum quota_limit limit, struct error *err)
{
	volume->limits_reached |= limit;
	volume->last_reached = limit;
	volume->limit_hits++;
	return error_set(err, EDQUOT, "write");
}

void quota_note_store_error(struct volume *volume, const struct error *why)
{
	ASSERT_HELD(&volume->lock);
	refuse(volume, why->code == EDQUOT ? LIMIT_STORE : LIMIT_STORE_ERROR, NULL);
	free(volume->store_refusal);
	volume->store_refusal = strdup(why->text);
}

int quota_admit_to_store(struct volume *volume, uint64_t bytes, struct error *err)
{
	ASSERT_HELD(&volume->lock);
	struct error why;
	int rc = store_admit(volume->tree->store, bytes, &why);
	if (rc == 0)
		return 0;
	quota_note_store_error(volume, &why);
	return error_msg(err, rc == -EDQUOT ? ENOSPC : -rc, "%s", why.text);
}

/* Overlayfs makes a whiteout to delete a file of the image, which must work in a full root too. A
 * job can't make one otherwise, so the image's size limits their number. */
bool quota_is_exempt(const struct volume *volume, mode_t mode, uint32_t device)
{
	return volume->row.kind == VOLUME_ROOT && S_ISCHR(mode) && device == 0;
}

int quota_admit_names(struct volume *volume, uint64_t files, int64_t name_bytes, struct error *err)
{
	ASSERT_HELD(&volume->lock);
	const struct volume_row *row = &volume->row;
	uint64_t budget =
		NAME_BYTES_BASE + MIN(row->quotas.files, UINT32_MAX) * NAME_BYTES_PER_FILE;
	if (files > 0 && row->files + files > row->quotas.files)
		return refuse(volume, LIMIT_FILES, err);
	if (row->next_id + 2 >= INO_LIMIT)
		return error_msg(err, ENOSPC,
		                 "the volume has had all the files that it can number");
	if (name_bytes > 0 && row->name_bytes + (uint64_t)name_bytes > budget)
		return refuse(volume, LIMIT_NAMES, err);
	return 0;
}

int quota_admit_growth(struct volume *volume, uint64_t size, uint64_t end, struct error *err)
{
	const struct volume_row *row = &volume->row;
	if (end <= size)
		return 0;
	if (end > CONTENT_SIZE_MAX)
		return error_set(err, EFBIG, "write");
	if (end > row->quotas.file_bytes)
		return refuse(volume, LIMIT_FILE_BYTES, err);
	uint64_t bytes = row->bytes + (end - size);
	/* A file that is unlinked and closed is usually gone within microseconds, so it mustn't
	 * fail the next write. But O_PATH can keep such files, so their total has a limit too. */
	if (bytes > row->quotas.bytes ||
	    volume->unlinked_bytes > MAX(row->quotas.bytes, UNLINKED_BYTES_ALLOWED))
		return refuse(volume, LIMIT_BYTES, err);
	return 0;
}

int quota_admit_unnamed(struct volume *volume, const struct node *node, struct error *err)
{
	quota_subtract_node(volume, node);
	int rc = quota_admit_names(volume, 1, 0, err)
	                 ?: quota_admit_growth(volume, 0, node->row.size, err);
	quota_add_node(volume, node);
	return rc;
}

int quota_admit_bytes(struct volume *volume, struct node *node, uint64_t end, size_t written,
                      struct error *err)
{
	ASSERT_HELD(&volume->lock);
	int rc = quota_admit_growth(volume, node->row.size, end, err);
	if (rc == 0 && written > 0)
		rc = quota_admit_to_store(volume, written, err);
	if (rc < 0)
		node_set_incomplete(volume, node, true);
	return rc;
}

struct volume_usage volume_usage(struct volume *volume)
{
	HOLD(&volume->lock);
	return (struct volume_usage){
		.quotas = volume->row.quotas,
		.bytes = volume->row.bytes,
		.files = volume->row.files,
		.bytes_written = volume->bytes_written,
		.file_names = volume->row.file_names,
		.incomplete_names = volume->row.incomplete_names,
		.limits_reached = volume->limits_reached,
		.limit_hits = volume->limit_hits,
		.last = volume->last_reached,
	};
}

int volume_last_store_error(struct volume *volume, struct error *err)
{
	HOLD(&volume->lock);
	if (!(volume->limits_reached & (LIMIT_STORE | LIMIT_STORE_ERROR)))
		return 0;
	return error_msg(err, ENOSPC, "%s", volume->store_refusal ?: "the store had no room");
}

struct quotas quotas_of_root(uint64_t bytes)
{
	return (struct quotas){ bytes, bytes,
		                MAX(bytes / ROOT_BYTES_PER_FILE, (uint64_t)ROOT_FILES_MIN) };
}

void volume_set_quotas(struct volume *volume, struct quotas quotas)
{
	HOLD(&volume->lock);
	volume->row.quotas = quotas;
}
