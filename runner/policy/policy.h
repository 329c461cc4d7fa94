/* policy.h - a policy file as a checked, hashed value.
 *
 * Ownership: policy_parse() hands you the policy and policy_free() ends it; NULL is fine.
 * Locking:   a policy never changes, so any thread may read it.
 * Nothing here looks at the host: whether a path exists is the sandbox's question.
 */
#pragma once

#include <jansson.h>

#include "fs/base/error.h"
#include "runner/spec/limit.h"

#define POLICY_BYTES_MAX MIB
#define POLICY_VERSION 1

/* Every field holds its effective value: what the file left out is the default policy's. */
struct policy {
	char **read_only; /* NULL-terminated; absolute, with no ".", "..", "//" or trailing "/" */
	char **read_write;
	bool include_workdir;
	bool best_effort;        /* landlock.compatibility; false is hard_requirement */
	bool inherits_read_only; /* `read_only` came from the defaults, not from the file */
	uint32_t uid, gid;       /* as seen inside the sandbox; never 0 */

	/* Whether a file, and not a ready policy, chose a value, here or in the defaults. Only such
	 * a choice overrides an image's own. Neither flag is hashed. */
	bool limits_paths; /* `read_only` */
	bool names_user;   /* `uid` */

	char **allow_extensions; /* NULL for any; else a list in lower case, each with its dot */

	struct job_limits limits;

	json_t *network; /* network_policies in one spelling, for network_load(); NULL for none */

	char hash[65]; /* SHA-256 in hex of the values above, not of the file's spelling */
};

/* `name` appears in errors, which read "name:line:column: what is wrong". Sections that the text
 * leaves out come from `defaults`. */
MUST_CHECK int policy_parse(const char *name, const char *text, size_t size,
                            const struct policy *defaults, struct policy **out_policy,
                            struct error *err);

/* Parses a file's `text`, or without a text the built-in policy called `name`. Every policy but
 * "default" is read on top of `defaults`. The error for -ENOENT lists the built-in names. */
MUST_CHECK int policy_choose(const char *name, const char *text, const struct policy *defaults,
                             struct policy **out_policy, struct error *err);

/* The built-in "default", which sets every value. */
MUST_CHECK int policy_default(struct policy **out_policy, struct error *err);

/* Returns a copy with other limits, and so with its own hash if any of them differs. */
MUST_CHECK int policy_with_limits(const struct policy *policy, const struct job_limits *limits,
                                  struct policy **out_policy, struct error *err);

/* Returns a copy with other network entries, and keeps a reference to `entries`. An empty object
 * means no network. */
MUST_CHECK int policy_with_network(const struct policy *policy, json_t *entries,
                                   struct policy **out_policy, struct error *err);

/* Returns the policy in the shape of a file that parses to the same hash; NULL for no memory. */
json_t *policy_describe(const struct policy *policy);

void policy_free(struct policy *policy);
