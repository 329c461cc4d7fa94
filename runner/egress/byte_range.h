/* byte_range.h - serves the Range of a request that has a secret.
 *
 * A response that repeats a secret could be fetched in pieces too small for the mask to recognize.
 * So the upstream is asked for a margin on both sides of the range, wide enough to complete any
 * form that reaches into the range. The margins are cut off after masking.
 *
 * Ownership: a byte_range holds no memory. These functions do no I/O.
 */
#pragma once

#include "runner/egress/http_message.h"
#include "runner/egress/mask.h"

struct byte_range {
	bool is_set;
	uint64_t first, last; /* inclusive; `last` is UINT64_MAX for all the rest */
	uint64_t suffix;      /* if not 0, this many bytes at the end are wanted instead */
	uint64_t margin;
};

/* What the client gets of a 206 response's body. */
struct body_part {
	uint64_t skip, size; /* a size of 0 means that the range begins past the end */
	char content_range[80];
};

/* Whether a request's header asks for a range. */
bool byte_range_is_in_field(const struct http_message *request, const struct http_field *field);

/* The result is set only for a GET with one range of bytes and an active mask. */
struct byte_range byte_range_of(const struct http_message *request, const struct mask *mask);

/* Appends a Range header for the range and its margins. */
void byte_range_write_widened(const struct byte_range *range, struct buffer *out);

/* Whether a response says that its body is only a part of a resource, even with status 200. */
bool byte_range_is_in_response(const struct http_message *response);

/* Fails with -EPROTO unless the range is set, and the response has the start of the range with its
 * margins. */
MUST_CHECK int byte_range_find_part(const struct byte_range *range,
                                    const struct http_message *response, struct body_part *out_part,
                                    struct error *err);
