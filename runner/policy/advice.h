/* advice.h - the output of `policy check` and `policy suggest`.
 *
 * Each call appends whole lines. The lines quote the policy or the job, so whoever prints them must
 * make them safe for a terminal.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/base/buffer.h"
#include "runner/policy/operator_network.h"

enum {
	SUGGESTIONS_MAX = 200, /* grants in one suggestion, so that it is a valid policy */
};

/* Describes what the policy grants in plain words, with a warning for each broad grant. */
MUST_CHECK int policy_explain(const struct policy *policy, struct buffer *text,
                              struct buffer *warnings, struct error *err);

/* Writes a policy file with the entries that would allow `denials`, an array of the data of network
 * events, none of which is trusted. The new entries get names that `entries` doesn't have. A denial
 * that no entry could allow becomes a comment. `has_gaps` says that the job may have run for a time
 * without a proxy, and so without its denials being recorded. */
MUST_CHECK int policy_suggest(const struct operator_network *operator_network,
                              const json_t *entries, const json_t *denials, bool has_gaps,
                              struct buffer *text, struct error *err);
