/* json_scan.h - checking the depth and size of untrusted JSON before it is parsed.
 *
 * Parsing takes stack for each level of nesting, and up to 200 bytes of memory for a three-byte
 * value. Start with a zeroed scan, and feed it every byte.
 */
#pragma once

#include "fs/base/error.h"

enum {
	JSON_DEPTH_MAX = 32,
	JSON_VALUES_MAX = 65536,
};

struct json_scan {
	bool is_quoted, is_escaped;
	int64_t depth, deepest, values;
};

static inline void json_scan_step(struct json_scan *scan, char byte)
{
	if (scan->is_quoted) {
		scan->is_quoted = scan->is_escaped || byte != '"';
		scan->is_escaped = !scan->is_escaped && byte == '\\';
		return;
	}
	bool opens = byte == '[' || byte == '{';
	scan->is_quoted = byte == '"';
	scan->depth += opens - (byte == ']' || byte == '}');
	scan->deepest = MAX(scan->deepest, scan->depth);
	scan->values += opens || byte == ',';
}

/* `what` names the text in the error. */
MUST_CHECK static inline int json_scan_check(const struct json_scan *scan, const char *what,
                                             struct error *err)
{
	if (scan->deepest > JSON_DEPTH_MAX)
		return error_msg(err, EINVAL, "%s is nested more than %d deep", what,
		                 JSON_DEPTH_MAX);
	if (scan->values > JSON_VALUES_MAX)
		return error_msg(err, EINVAL, "%s has more than %d values", what, JSON_VALUES_MAX);
	return 0;
}
