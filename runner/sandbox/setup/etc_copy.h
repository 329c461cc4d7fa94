/* etc_copy.h - the copy of the host's /etc that jobs see.
 *
 * ETC_PROGRAM chooses the files, and writes them to etc/ in a tmpfs. That is the root of a mount
 * namespace which no process is in, and so lasts while a descriptor or a sandbox holds it.
 *
 * 1. A child of the launcher makes the copy, outside any job's cgroup, and sends one message on a
 *    socket: the namespace's descriptors, or a text that says why not.
 * 2. Nobody takes that message. Each builder peeks at it, which waits for the copy and gives the
 *    builder descriptors of its own. So the launcher never waits.
 * 3. A copy never changes. When the host's packages do, a new one takes its place for new jobs.
 */
#pragma once

#include "runner/sandbox/common/spec.h"

#define ETC_PROGRAM "jobfs-etc"
#define DPKG_PATH "/var/lib/dpkg"

/* Start one with a `socket` of -1, which is also what a host without dpkg has. */
struct etc_copy {
	int socket;
	uint64_t stamp; /* of the host's files when the copy was begun */
};

/* In the launcher: begins a new copy, unless the present one is up to date. */
void etc_copy_refresh(struct etc_copy *copy, struct job_user owner);

/* In a builder that is still in the launcher's namespaces: waits for the copy, and returns a
 * detached bind of its root, or a negative errno. */
MUST_CHECK int etc_copy_open(const struct etc_copy *copy, struct error *err);
