/* pattern.h - the globs of a policy.
 *
 * `*` is any run of bytes without the kind's separator, and `**` is any run. `?` is one byte, and
 * [a-z], [!a-z] or [^a-z] is one of a set; neither is the separator. {a,b} is either alternative,
 * and a backslash makes the next character ordinary. Between slashes, `**` also stands for no
 * component at all. A pattern that is only `*` matches everything.
 *
 * The text is read once and braces are never written out, so a match takes at most the text's size
 * times the pattern's in steps.
 */
#pragma once

#include "fs/base/error.h"

enum {
	PATTERN_MAX = 1024,    /* bytes */
	PATTERN_DEPTH_MAX = 8, /* of braces within braces */
};

/* The separators are those of OpenShell's sandbox-policy.rego. */
enum pattern_kind {
	PATTERN_NAME,    /* '.': a host, an MCP method or a tool */
	PATTERN_QUERY,   /* '.'. In the text, %XX is its byte and '+' is a space */
	PATTERN_PROGRAM, /* '/' */
	PATTERN_PATH, /* '/'. In the text and the pattern, %XX is its byte, but %2F is no slash */
};

/* Matches a pattern that grants. A pattern that pattern_check() refuses matches nothing. */
bool pattern_matches(enum pattern_kind kind, const char *pattern, const char *text, size_t size);

/* Matches a pattern that denies, in every way that it can be read: wildcards match the separator
 * too, and braces, backslashes and '^' are tried both as syntax and as ordinary characters. */
bool pattern_matches_broadly(enum pattern_kind kind, const char *pattern, const char *text,
                             size_t size);

/* Whether `text`, a part of a query, decodes to `name`, in which nothing is a wildcard. */
bool pattern_query_equals(const char *name, const char *text, size_t size);

bool pattern_is_literal(const char *pattern);

/* Whether the pattern has a `*` that stops at the separator. */
bool pattern_has_single_star(const char *pattern);

/* Refuses a pattern that is malformed, past a limit, or unlikely to mean what it says. */
MUST_CHECK int pattern_check(const char *pattern, struct error *err);

/* The byte that the %XX at `text` stands for, or -1. */
int pattern_decode_escape(const char *text, size_t size);
