#include "fs/tree/quota.h"

#include <stdlib.h>
#include <string.h>

#include "fs/store/content.h"
#include "fs/tree/internal.h"

/* Names take memory and rows but no quota of bytes, and hard links no quota of files. So they have
 * a budget of their own, for paths four times as long as a node_modules has on average. */
#define NAME_BYTES_BASE (16 * MIB)
enum {
	NAME_BYTES_PER_FILE = 400,
	ENTRY_BYTES = 128
};

static void account(struct volume *volume, const struct node *node, int sign)
{
	bool regular = S_ISREG(node->row.mode);
	bool open = regular && node->file && node->file->handles > 0;
	uint64_t one = (uint64_t)(int64_t)sign, bytes = regular ? one * node->row.size : 0;
	if (node->row.nlink == 0 && !open) {
		volume->ghost_bytes += bytes;
	} else if (node->row.ino != ROOT_INO) {
		volume->row.bytes += bytes;
		volume->row.files += one;
	}
	if (node->row.nlink == 0 && open)
		volume->orphans += one;
}

void quota_enter(struct volume *volume, const struct node *node)
{
	account(volume, node, 1);
}

void quota_leave(struct volume *volume, const struct node *node)
{
	account(volume, node, -1);
}

uint64_t quota_name_cost(size_t path_size)
{
	return ENTRY_BYTES + path_size;
}

static bool is_tight(struct volume *volume, uint64_t bytes)
{
	HOLD(&volume->lock);
	const struct volume_row *row = &volume->row;
	return row->bytes + bytes > row->quotas.bytes || row->files >= row->quotas.files;
}

void quota_catch_up(struct volume *volume, uint64_t bytes)
{
	if (volume->orphans > 0 && is_tight(volume, bytes))
		volume->tree->hooks.catch_up();
}

static int refuse(struct volume *volume, enum limit limit, struct error *err)
{
	volume->reached |= limit;
	return error_set(err, EDQUOT, "write");
}

static int admit_to_store(struct volume *volume, uint64_t bytes, struct error *err)
{
	struct error why;
	int rc = store_admit(volume->tree->store, bytes, &why);
	if (rc == 0)
		return 0;
	volume->reached |= LIMIT_STORE;
	free(volume->store_refusal);
	volume->store_refusal = strdup(why.text);
	return error_say(err, -rc, "%s", why.text);
}

int quota_admit_names(struct volume *volume, uint64_t files, int64_t name_bytes, struct error *err)
{
	const struct volume_row *row = &volume->row;
	uint64_t budget =
		NAME_BYTES_BASE + MIN(row->quotas.files, UINT32_MAX) * NAME_BYTES_PER_FILE;
	if (files > 0 && row->files + files > row->quotas.files)
		return refuse(volume, LIMIT_FILES, err);
	if (row->next_id + 2 >= (uint64_t)1 << INO_BITS)
		return error_say(err, ENOSPC,
		                 "the volume has had all the files that it can number");
	if (name_bytes <= 0)
		return 0;
	if (row->name_bytes + (uint64_t)name_bytes > budget)
		return refuse(volume, LIMIT_NAMES, err);
	return admit_to_store(volume, (uint64_t)name_bytes, err);
}

static int admit_growth(struct volume *volume, uint64_t size, uint64_t end, struct error *err)
{
	const struct volume_row *row = &volume->row;
	if (end <= size)
		return 0;
	if (end > row->quotas.file_bytes)
		return refuse(volume, LIMIT_FILE_BYTES, err);
	uint64_t bytes = row->bytes + (end - size);
	/* A ghost is gone within microseconds, so it mustn't fail the next write. But O_PATH can
	 * keep one, so they mustn't be free either. */
	if (bytes > row->quotas.bytes || (bytes + volume->ghost_bytes) / 2 > row->quotas.bytes)
		return refuse(volume, LIMIT_BYTES, err);
	return end > CONTENT_SIZE_MAX ? error_set(err, EFBIG, "write") : 0;
}

int quota_admit_bytes(struct volume *volume, struct node *node, uint64_t end, size_t written,
                      struct error *err)
{
	int rc = admit_growth(volume, node->row.size, end, err);
	if (rc == 0 && written > 0)
		rc = admit_to_store(volume, written, err);
	if (rc < 0)
		node_mark_cut(volume, node);
	return rc;
}

struct volume_usage volume_usage(struct volume *volume)
{
	HOLD(&volume->lock);
	return (struct volume_usage){ volume->row.quotas, volume->row.bytes, volume->row.files,
		                      volume->reached };
}

int volume_store_refusal(struct volume *volume, struct error *err)
{
	HOLD(&volume->lock);
	if (!(volume->reached & LIMIT_STORE))
		return 0;
	return error_say(err, ENOSPC, "%s", volume->store_refusal ?: "the store had no room");
}

void volume_count_artifacts(struct volume *volume, uint64_t *out_all, uint64_t *out_cut)
{
	HOLD(&volume->lock);
	*out_all = *out_cut = 0;
	for (struct node *node = node_walk(volume, NULL); node; node = node_walk(volume, node)) {
		if (S_ISREG(node->row.mode)) {
			*out_all += node->row.nlink;
			*out_cut += node->row.cut ? node->row.nlink : 0;
		}
	}
}
