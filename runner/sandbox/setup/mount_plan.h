/* mount_plan.h - what a sandbox's file system is made of: a list of entries, each a mount,
 * directory or link at a path.
 *
 * mount_plan_build() lists the entries, sources.h opens what they show of the host, isolate.h lays
 * overlays on that, and rootfs.h mounts them. Those four need a non-NULL `err`, whose text may
 * become a warning.
 *
 * From mount_plan_build() until the sources are open, the working directory is the root that the
 * policy's paths are in: the host's or a template's. Unlike a descriptor, it follows a process into
 * a new mount namespace. Only init can look at an overlay, so mount_plan_complete() adds the
 * entries that depend on one later.
 *
 * Ownership: memory lasts as long as the process; mount_plan_close() closes the descriptors.
 */
#pragma once

#include <jansson.h>

#include "fs/base/buffer.h"
#include "runner/sandbox/common/spec.h"
#include "runner/sandbox/setup/etc_copy.h"

/* Of two entries at one path, the later kind lies on top. */
enum mount_entry_kind {
	MOUNT_ENTRY_LAYER,     /* the host's `source`; `target` is its name in the stage */
	MOUNT_ENTRY_UPPER,     /* likewise, the directory that holds upper/ and work/ */
	MOUNT_ENTRY_DIRECTORY, /* an empty directory */
	MOUNT_ENTRY_LINK,      /* `source` is its content */
	MOUNT_ENTRY_TMPFS,     /* a read-only directory in memory, for other entries to go in */
	MOUNT_ENTRY_ETC,       /* the copy of the host's /etc, whose `tree` comes with the plan */
	MOUNT_ENTRY_DEVICE,    /* the host's node `source` */
	MOUNT_ENTRY_SYSTEM,    /* the root's `source`, which the daemon chose, read-only */
	MOUNT_ENTRY_POLICY,    /* the root's `source`, which the policy chose, read-only */
	MOUNT_ENTRY_SCRATCH,   /* a private, writable directory */
	MOUNT_ENTRY_KEPT,      /* a directory of the writable root */
	MOUNT_ENTRY_TEXT,      /* a file that holds `source` */
	MOUNT_ENTRY_CA_BUNDLE, /* a link to the CA's file `source`, or a bind of it */
	MOUNT_ENTRY_GRANT,     /* the host's `source`, read-only, as the caller may read it */
	MOUNT_ENTRY_ARTIFACTS, /* the host's `source`, writable */
	MOUNT_ENTRY_SPACE,     /* a space at the host's `source`, writable */
	MOUNT_ENTRY_READ_ONLY_SPACE,
	MOUNT_ENTRY_EXPECTED, /* a policy's path that another entry must supply, as /dev/null */
	MOUNT_ENTRY_EXPECTED_READ_ONLY, /* as EXPECTED, and the job must not write to it */
};

/* What it means if an entry's path turns out to be unusable. */
enum mount_entry_need {
	NEED_ALWAYS,   /* the job is refused */
	NEED_LISTED,   /* the policy lists it: hard_requirement refuses, best_effort warns */
	NEED_OPTIONAL, /* the entry is skipped silently */
};

struct mount_entry {
	enum mount_entry_kind kind;
	enum mount_entry_need need;
	const char *name;   /* its path in the sandbox as the user wrote it, for messages */
	const char *target; /* `name` with the links of a merged /usr resolved */
	const char *source;
	const struct grant *grant;
	mode_t mode;   /* of a text or a new directory; 0 for that of what it replaces, or 0755 */
	bool is_fixed; /* a path of the sandbox's own, which no link may lead elsewhere */
	bool skipped;  /* nothing is mounted for it */

	/* From sources_open() */
	int tree;            /* a detached bind of the source */
	int content;         /* instead of `tree`: the open file, to be copied into scratch */
	bool is_file;        /* the source is not a directory */
	struct buffer masks; /* of char *: what to hide, relative to the tree */

	/* From isolate_sources() */
	dev_t host_device; /* the device that `tree` must not be on; 0 for any */

	/* From rootfs_enter() */
	char *resolved_target; /* the target with every link resolved */
};

/* Start one zeroed, with `spec`, `user` and `etc_copy` set. */
struct mount_plan {
	const struct sandbox_spec *spec;
	struct job_user user;
	const struct etc_copy *etc_copy; /* or NULL; mount_plan_build() closes its socket */
	struct buffer entries;
	struct buffer overlays; /* of int: their contexts (overlay.h), until the daemon has them */
	json_t *warnings;       /* an array for wire_to_vector(); NULL while there are none */
	bool reduced;           /* a warning is about something that the policy asks for */
	int ca_stores;          /* from rootfs_enter(): the only way to write CA_STORES_PATH */
};

#define MOUNT_PLAN_EACH(item, plan) BUFFER_EACH (struct mount_entry, item, &(plan)->entries)

/* Copies the strings; `source` may be NULL. The entry is valid until the next is added. Without
 * memory this returns NULL and sets entries.failed, so that one check serves a whole plan. */
struct mount_entry *mount_plan_add(struct mount_plan *plan, enum mount_entry_kind kind,
                                   enum mount_entry_need need, const char *target,
                                   const char *source);

/* Adds the root's `path` at the same path, as a link if it is one, and only if it exists. */
void mount_plan_add_host(struct mount_plan *plan, enum mount_entry_kind kind, const char *path);

/* Whether the root has anything at `path`. */
bool mount_plan_root_has(const char *path);

/* The deepest entry that mounts something at or above `path`; NULL if there is none. */
const struct mount_entry *mount_plan_find_covering(const struct mount_plan *plan, const char *path);

bool mount_entry_is_writable(const struct mount_entry *entry);

/* Whether the entry shows a directory of the mount, which the daemon chose: the artifacts or a
 * space. */
bool mount_entry_is_stored(const struct mount_entry *entry);

/* Whether "/" is the overlay (root_overlay.h). If not, the job sees at most binds of its parts. */
bool mount_plan_shows_overlay(const struct mount_plan *plan);

/* Whether the entry is such a bind. */
bool mount_plan_binds_overlay(const struct mount_plan *plan, const struct mount_entry *entry);

/* Whether `path` is a part of the artifacts, by either name. */
bool mount_plan_in_artifacts(const struct mount_plan *plan, const char *path);

/* Whether nothing may be put at `path`: "/", or a part of the artifacts, /spaces, /proc or /dev. */
bool mount_plan_is_reserved(const struct mount_plan *plan, const char *path);

/* Adds a line to `warnings`, without counting the sandbox as `reduced`. */
MUST_CHECK int mount_plan_warn(struct mount_plan *plan, const char *text, struct error *err);

/* Handles the failure in `err` to do what the policy asks. Under best_effort it becomes a warning
 * and 0 is returned; otherwise `rc`. */
MUST_CHECK int mount_plan_degrade(struct mount_plan *plan, int rc, struct error *err);

/* Handles the failure in `err` to use an entry's path. Returns 0 if its need lets the entry be
 * skipped. */
MUST_CHECK int mount_plan_skip(struct mount_plan *plan, struct mount_entry *entry, int rc,
                               struct error *err);

void mount_plan_close(struct mount_plan *plan);

/* mount_plan_build.c - from a spec to its entries, in the order in which to mount them.
 *
 * It looks at the root's / and /etc and, for expand_dirs.c, at the paths where entries go. It opens
 * no source that a caller named.
 */

MUST_CHECK int mount_plan_build(struct mount_plan *plan, struct error *err);

/* For a job with an overlay, while the preview of that (root_overlay.h) is the working directory.
 */
MUST_CHECK int mount_plan_complete(struct mount_plan *plan, struct error *err);

/* The name in the stage of MOUNT_ENTRY_UPPER. That of a layer is its index. */
#define MOUNT_PLAN_UPPER_NAME "writable"

/* etc.c - what ordinary programs need in the sandbox's /etc, whatever the policy lists. */

/* Call it after adding the policy's entries and the grants, which may show some of /etc already. */
void mount_plan_add_etc(struct mount_plan *plan);

/* Whether the sandbox has anything at `path`, which lies in that MOUNT_ENTRY_ETC. */
bool mount_plan_etc_has(const struct mount_entry *etc, const char *path);

/* Adds a text. It is optional, since a granted /etc is read-only and may lack a file to cover. */
void mount_plan_add_text(struct mount_plan *plan, const char *path, const char *text, mode_t mode);

/* trust_stores.c - leading TLS clients to the job's CA. */

/* Call it after adding the entries of /etc. */
void mount_plan_add_trust_stores(struct mount_plan *plan);

/* var.c - what ordinary programs need in /var and /run, unless another entry is there. */

void mount_plan_add_var(struct mount_plan *plan);

/* etc_accounts.c - the sandbox's /etc/passwd and /etc/group. */

void mount_plan_add_accounts(struct mount_plan *plan);

/* expand_dirs.c - making room for mount points in a template's root, which is read-only.
 *
 * A directory of it that lacks a name that the plan needs, such as /etc/passwd or the path of a
 * --ro, is replaced by one of the sandbox's own that shows each thing in it.
 */

enum {
	EXPAND_DIR_NAMES_MAX = 2048 /* in one directory: each costs a mount */
};

/* The last step of a plan. */
MUST_CHECK int mount_plan_expand_dirs(struct mount_plan *plan, struct error *err);
