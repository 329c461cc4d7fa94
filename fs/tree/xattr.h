/* xattr.h - extended attributes. Only the namespace "user." is supported: through the others, a
 * job's access control lists and file capabilities would take effect on the host.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/tree/tree.h"

/* The limit for one file's names and values together, plus five bytes for each attribute. */
#define XATTR_BYTES_MAX (128 * KIB)

#define VIRTUAL_XATTR_PREFIX "user.jobfs."

/* Whether jobfs itself provides this attribute, so that nobody may set it. */
bool xattr_is_virtual(const char *name);

/* Whether the name is in a supported namespace. */
bool xattr_is_supported(const char *name);

MUST_CHECK int volume_get_xattr(struct volume *volume, uint64_t ino, const char *name,
                                struct buffer *out_value, struct error *err);

/* Each name is followed by a NUL. */
MUST_CHECK int volume_list_xattrs(struct volume *volume, uint64_t ino, struct buffer *out_names,
                                  struct error *err);

/* `flags` are those of setxattr(). A NULL `value` removes the attribute. */
MUST_CHECK int volume_set_xattr(struct volume *volume, uint64_t ino, const char *name,
                                const void *value, size_t size, int flags, struct error *err);
