/* landlock.h - a second layer of access control on the sandbox's files, which holds even if a mount
 * is wrong or a descriptor of the host leaks in.
 *
 * Ownership: a ruleset is a descriptor, and the caller closes it.
 */
#pragma once

#include "fs/base/error.h"

enum landlock_use {
	LANDLOCK_READ,       /* read, list and execute */
	LANDLOCK_WRITE,      /* write to the files and devices that are there */
	LANDLOCK_READ_WRITE, /* anything but making a device */
};

struct landlock {
	int ruleset;
	uint64_t rights; /* the rights that this kernel can restrict */
};

/* The kernel's ABI version, or a failure that says how to get a usable one. */
MUST_CHECK int landlock_abi(struct error *err);

/* Starts a ruleset that allows nothing. */
MUST_CHECK int landlock_begin(int abi, struct landlock *out_landlock, struct error *err);
MUST_CHECK int landlock_allow(const struct landlock *landlock, const char *path,
                              enum landlock_use use, struct error *err);

/* Confines this thread and its future children. Needs no_new_privs or CAP_SYS_ADMIN. */
MUST_CHECK int landlock_enforce(const struct landlock *landlock, struct error *err);
