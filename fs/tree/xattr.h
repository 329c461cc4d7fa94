/* xattr.h - extended attributes. Only the namespace "user." is offered: the others would let a
 * job's access lists and capabilities speak to the host.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/tree/tree.h"

/* The names and values of one file together, and five bytes for each. */
#define XATTR_BYTES_MAX (128 * KIB)

#define VIRTUAL_XATTR_PREFIX "user.jobfs."

/* Whether this is a name that jobfs gives, and that nobody may set. */
bool xattr_is_virtual(const char *name);

/* Whether this is a name that a file could have. */
bool xattr_is_supported(const char *name);

MUST_CHECK int volume_get_xattr(struct volume *volume, uint64_t ino, const char *name,
                                struct buffer *out_value, struct error *err);

/* Each name is followed by a NUL. */
MUST_CHECK int volume_list_xattrs(struct volume *volume, uint64_t ino, struct buffer *out_names,
                                  struct error *err);

/* `flags` are those of setxattr(). A NULL `value` removes it. */
MUST_CHECK int volume_set_xattr(struct volume *volume, uint64_t ino, const char *name,
                                const void *value, size_t size, int flags, struct error *err);
