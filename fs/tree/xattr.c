#include "fs/tree/xattr.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "fs/base/text.h"
#include "fs/tree/internal.h"

#define USER_PREFIX "user."

/* One attribute. A node has few, so they lie end to end in the stored form: a name, a NUL, a 32-bit
 * size and a value. */
struct xattr {
	size_t start, end;
	const char *name, *value;
	uint32_t size;
};

/* Reads the attribute after `xattr`. Returns false at the end, or where the row is damaged. */
static bool next_xattr(const struct inode_row *row, struct xattr *xattr)
{
	size_t start = xattr->end, left = row->xattrs_size - start;
	if (left == 0)
		return false;
	const char *name = row->xattrs + start;
	size_t header = strnlen(name, left) + 1 + sizeof(uint32_t);
	uint32_t size;
	if (header > left)
		return false;
	memcpy(&size, name + header - sizeof(size), sizeof(size));
	size = le32toh(size);
	*xattr = (struct xattr){ start, start + header + size, name, name + header, size };
	return size <= left - header;
}

/* If there is no such attribute, `out_xattr` is an empty range at the end. */
static bool find_xattr(const struct inode_row *row, const char *name, struct xattr *out_xattr)
{
	*out_xattr = (struct xattr){ 0 };
	while (next_xattr(row, out_xattr))
		if (strcmp(out_xattr->name, name) == 0)
			return true;
	*out_xattr = (struct xattr){ row->xattrs_size, row->xattrs_size };
	return false;
}

bool xattr_is_virtual(const char *name)
{
	return text_starts(name, VIRTUAL_XATTR_PREFIX);
}

bool xattr_is_supported(const char *name)
{
	return text_starts(name, USER_PREFIX);
}

int volume_get_xattr(struct volume *volume, uint64_t ino, const char *name,
                     struct buffer *out_value, struct error *err)
{
	HOLD(&volume->lock);
	struct node *node;
	struct xattr xattr;
	int rc = node_get(volume, ino, &node, err);
	if (rc != 0)
		return rc;
	if (!find_xattr(&node->row, name, &xattr))
		return error_set(err, ENODATA, "'%s'", name);
	return buffer_append(out_value, xattr.value, xattr.size) ? 0 : error_oom(err);
}

int volume_list_xattrs(struct volume *volume, uint64_t ino, struct buffer *out_names,
                       struct error *err)
{
	HOLD(&volume->lock);
	struct node *node;
	int rc = node_get(volume, ino, &node, err);
	if (rc != 0)
		return rc;
	for (struct xattr xattr = { 0 }; next_xattr(&node->row, &xattr);)
		buffer_add_string(out_names, xattr.name);
	return out_names->failed ? error_oom(err) : 0;
}

static int replace_xattr(struct volume *volume, struct node *node, const struct xattr *old,
                         const struct xattr *new, struct error *err)
{
	struct inode_row *row = &node->row;
	AUTO_BUFFER struct buffer all = { 0 };
	buffer_append(&all, row->xattrs, old->start);
	if (new->value) {
		buffer_add_string(&all, new->name);
		buffer_append(&all, &(uint32_t){ htole32(new->size) }, sizeof(uint32_t));
		buffer_append(&all, new->value, new->size);
	}
	if (old->end < row->xattrs_size)
		buffer_append(&all, row->xattrs + old->end, row->xattrs_size - old->end);
	if (all.failed)
		return error_oom(err);
	if (all.size > XATTR_BYTES_MAX)
		return error_msg(err, ENOSPC, "the file has too many extended attributes");

	int64_t growth = (int64_t)all.size - row->xattrs_size;
	int rc = quota_admit_names(volume, 0, growth, err);
	if (rc == 0 && growth > 0)
		rc = quota_admit_to_store(volume, all.size, err);
	if (rc < 0)
		return rc;
	history_charge_row(volume, node);
	volume->row.name_bytes += (uint64_t)growth;
	volume->backlog += 2 * (node->xattrs_changed ? (uint64_t)MAX(growth, 0) : all.size);
	node->xattrs_changed = true;
	free(row->xattrs);
	buffer_shrink(&all);
	row->xattrs_size = (uint32_t)all.size;
	row->xattrs = all.size > 0 ? buffer_take(&all) : NULL;
	node_touch(volume, node, false);
	return 0;
}

int volume_set_xattr(struct volume *volume, uint64_t ino, const char *name, const void *value,
                     size_t size, int flags, struct error *err)
{
	if (strcmp(name, USER_PREFIX) == 0)
		return error_msg(err, EINVAL, "an extended attribute needs a name");
	if (xattr_is_virtual(name))
		return error_msg(err, EPERM,
		                 "names that start with " VIRTUAL_XATTR_PREFIX " are reserved");
	HOLD(&volume->lock);
	struct node *node;
	int rc = volume_check_writable(volume, err) ?: node_get(volume, ino, &node, err);
	if (rc != 0)
		return rc;
	struct xattr old, new = { .name = name, .value = value, .size = (uint32_t)size };
	bool exists = find_xattr(&node->row, name, &old);
	if (exists ? flags & XATTR_CREATE : !value || flags & XATTR_REPLACE)
		return error_set(err, exists ? EEXIST : ENODATA, "'%s'", name);
	return replace_xattr(volume, node, &old, &new, err);
}
