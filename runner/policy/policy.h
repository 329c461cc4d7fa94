/* policy.h - a policy file as a checked, hashed value.
 *
 * Ownership: policy_parse() hands you the policy and policy_free() ends it; NULL is fine.
 * Locking:   a policy never changes, so any thread may read it.
 * Nothing here looks at the host: whether a path exists is the sandbox's question.
 */
#pragma once

#include "fs/base/error.h"

#define POLICY_BYTES_MAX MIB

/* Every field holds its effective value: what the file left out is the default policy's. */
struct policy {
	char **read_only; /* NULL-terminated; absolute, with no ".", "..", "//" or trailing "/" */
	char **read_write;
	bool include_workdir;
	bool best_effort;        /* landlock.compatibility; false is hard_requirement */
	bool inherits_read_only; /* so those paths are not this file's choice */
	uint32_t uid, gid;       /* as seen inside the sandbox; never 0 */

	uint64_t max_bytes;
	uint64_t max_file_bytes; /* INT64_MAX: only max_bytes limits a file */
	uint64_t max_files;
	uint64_t scratch_bytes;
	int64_t timeout; /* nanoseconds; 0 for none */

	char hash[65]; /* SHA-256 in hex of the values above, not of the file's spelling */
};

/* `name` stands in errors, which read "name:line:column: what is wrong". Sections that the text
 * leaves out come from `defaults`. */
MUST_CHECK int policy_parse(const char *name, const char *text, size_t size,
                            const struct policy *defaults, struct policy **out_policy,
                            struct error *err);

/* A policy that is built in, by its name: "default". -ENOENT lists the names that there are. */
MUST_CHECK int policy_builtin(const char *name, struct policy **out_policy, struct error *err);

void policy_free(struct policy *policy);
