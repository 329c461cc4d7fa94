/* syscalls.h - the system calls that a job may make, and those that it is told it may not.
 *
 * Each is a list of names with a space between them. A call in neither list fails with ENOSYS.
 */
#pragma once

/* Some are narrowed by their arguments: see filter.c. */
extern const char syscalls_allowed[];

/* These fail with EPERM, as they would for any user without privilege. */
extern const char syscalls_refused[];
