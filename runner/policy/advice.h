/* advice.h - what `policy check` and `policy suggest` say.
 *
 * Each call appends whole lines. They quote the policy or the job, so whoever prints them makes
 * them safe for a terminal.
 */
#pragma once

#include "fs/base/buffer.h"
#include "runner/policy/operator_network.h"

enum {
	SUGGESTIONS_MAX = 200, /* grants in one suggestion, so that it is a valid policy */
};

/* What the policy grants, in plain words, and a warning for each grant that is broad. */
MUST_CHECK int policy_explain(const struct policy *policy, struct buffer *text,
                              struct buffer *warnings, struct error *err);

/* A policy file with the entries that would allow `denials`, an array with the data of network
 * events, none of which is trusted. They get names that `entries` doesn't have. What no entry
 * could allow becomes a comment. `has_gaps` says that the job may have been without a proxy, which
 * is what records a denial, for a part of its life. */
MUST_CHECK int policy_suggest(const struct operator_network *operator_network,
                              const json_t *entries, const json_t *denials, bool has_gaps,
                              struct buffer *text, struct error *err);
