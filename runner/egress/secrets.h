/* secrets.h - replaces a job's placeholders with the secrets' real values.
 *
 * Replace them only once the rules have allowed a request, and report only the request as it was
 * before.
 *
 * Ownership: the secrets last as long as the process.
 * Locking:   any thread may call.
 */
#pragma once

#include <jansson.h>

#include "fs/base/error.h"
#include "runner/egress/mask.h"

struct secrets;

/* `list` is an array of {name, value, hosts}, or NULL for no secrets. */
MUST_CHECK int secrets_create(json_t *list, struct secrets **out_secrets, struct error *err);

bool secrets_bound_to(const struct secrets *secrets, const char *host);

/* These append a header's value, or a query as it is sent, to `out` with its placeholders replaced,
 * even inside Basic credentials or percent-encoded, and add each form that they wrote to `mask`.
 * They fail with -EACCES for a placeholder that isn't bound to `host`. The error text may be shown
 * to the client. */
MUST_CHECK int secrets_swap_header(const struct secrets *secrets, const char *host,
                                   const char *value, struct buffer *out, struct mask *mask,
                                   struct error *err);
MUST_CHECK int secrets_swap_query(const struct secrets *secrets, const char *host,
                                  const char *query, struct buffer *out, struct mask *mask,
                                  struct error *err);
