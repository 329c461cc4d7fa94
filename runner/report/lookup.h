/* lookup.h - finds the artifact that a link's target in a report stands for.
 *
 * Only the job's records are consulted, so nothing else can be named.
 *
 * Ownership: a lookup starts zeroed but for `base` and `job`, and report_lookup_free() frees it
 * with the records that it has found. Locking:   only one thread may use a lookup.
 */
#pragma once

#include "fs/base/wire.h"

struct report_lookup {
	const char *base;  /* the report's path, which relative targets start from; "" for none */
	const json_t *job; /* the job's record, whose `artifacts_dir` leads to the artifacts too */
	json_t *wanted;    /* {each wanted id, /artifacts/path or name: its record, or null} */
	json_t *ambiguous_names; /* {a wanted name that several artifacts have: another record} */
};

void report_lookup_free(struct report_lookup *lookup);

/* Step 1: add every target, so that only the few records that are wanted are kept of a large
 * job. */
MUST_CHECK int report_lookup_add_target(struct report_lookup *lookup, const char *target,
                                        struct error *err);
MUST_CHECK int report_lookup_add_targets(struct report_lookup *lookup, const json_t *references,
                                         struct error *err);

/* Step 2: pass each of the job's records, unless `wanted` is empty. `context` is the lookup. */
MUST_CHECK int report_lookup_add_record(void *context, const json_t *record, struct error *err);

/* Step 3: find the record of an artifact that may be served. The error says why there is none. */
MUST_CHECK int report_lookup_find(const struct report_lookup *lookup, const char *target,
                                  const json_t **out_record, struct error *err);
