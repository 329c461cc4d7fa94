/* lookup.h - which of a job's artifacts a report means by a link's target.
 *
 * Only the job's records are consulted, so nothing else can be named.
 *
 * Ownership: start a lookup zeroed but for `base`, and end it with report_lookup_free(). Records
 * last as long as it does.
 */
#pragma once

#include "fs/base/wire.h"

struct report_lookup {
	const char *base; /* the report's path, which relative targets start from; "" for none */
	json_t *wanted;   /* from each id, /artifacts/path and name that is asked for to a record */
	json_t *ambiguous_names; /* the names among them that several artifacts have */
};

void report_lookup_free(struct report_lookup *lookup);

/* First each target is announced, so that of a large job only a few records are kept. */
MUST_CHECK int report_lookup_add_target(struct report_lookup *lookup, const char *target,
                                        struct error *err);
MUST_CHECK int report_lookup_add_targets(struct report_lookup *lookup, const json_t *references,
                                         struct error *err);

/* Then a `struct report_lookup` is offered each of the job's records, unless `wanted` is empty. */
MUST_CHECK int report_lookup_add_record(void *context, const json_t *record, struct error *err);

/* The record of an artifact that may be served. The error says why there is none. */
MUST_CHECK int report_lookup_find(const struct report_lookup *lookup, const char *target,
                                  const json_t **out_record, struct error *err);
