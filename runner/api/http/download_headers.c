/* download_headers.c - the headers of a download that need parsing or encoding: ranges, entity tags
 * and file names. */
#include "runner/api/http/call.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "fs/base/text.h"

enum range_kind {
	/* No range, or one to ignore: malformed, in another unit, or of several parts. */
	RANGE_NONE,
	RANGE_PART,
	RANGE_UNSATISFIABLE,
};

#define BLANKS " \t"

/* A number that overflows saturates, which is past the end of any file too. */
static bool parse_number(const char **text, uint64_t *out_number)
{
	if (!isdigit((unsigned char)**text))
		return false;
	char *end;
	*out_number = strtoull(*text, &end, 10);
	*text = end;
	return true;
}

/* Parses a Range header, which may be NULL, for a file of `size` bytes. */
static enum range_kind range_parse(const char *header, uint64_t size, struct http_range *out_part)
{
	if (!header || !text_starts_any_case(header, "bytes="))
		return RANGE_NONE;
	const char *at = header + strlen("bytes=");
	at += strspn(at, BLANKS);
	uint64_t first = 0, last = UINT64_MAX;
	bool has_first = parse_number(&at, &first);
	if (*at++ != '-')
		return RANGE_NONE;
	bool has_last = parse_number(&at, &last);
	if (at[strspn(at, BLANKS)] || (!has_first && !has_last) || last < first)
		return RANGE_NONE;
	if (!has_first && last > 0 && size == 0) /* Satisfiable, but no Content-Range can say so. */
		return RANGE_NONE;
	struct http_range part = { has_first ? first : size - MIN(last, size),
		                   has_first && last < size ? last + 1 : size };
	if (part.start >= part.end)
		return RANGE_UNSATISFIABLE;
	*out_part = part;
	return RANGE_PART;
}

bool http_etag_matches(const char *header, const char *tag, bool accepts_weak)
{
	for (size_t size; *(header += strspn(header, BLANKS ",")); header += size) {
		if (accepts_weak && strncmp(header, "W/", 2) == 0)
			header += 2;
		size = strcspn(header, BLANKS ",");
		if ((size == 1 && *header == '*') ||
		    (size > 0 && size == strlen(tag) && memcmp(header, tag, size) == 0))
			return true;
	}
	return false;
}

/* RFC 6266 wants an ASCII fallback, and the name itself as RFC 8187 encodes it. Clients write that
 * name to disk and show it, so whatever isn't printable UTF-8 is escaped first. */
void http_call_set_filename(struct http_call *call, bool is_inline, const char *name)
{
	AUTO_BUFFER struct buffer shown = { 0 }, plain = { 0 }, encoded = { 0 };
	for (const char *c = text_for_terminal(&shown, name); *c; c++) {
		unsigned char byte = (unsigned char)*c;
		if (isascii(byte) && (isalnum(byte) || strchr("-._~", byte)))
			buffer_append(&encoded, c, 1);
		else
			buffer_printf(&encoded, "%%%02X", byte);
		if ((byte & 0xc0) != 0x80) /* Skips UTF-8 continuation bytes. */
			buffer_append(&plain, isascii(byte) && !strchr("\"\\%;", byte) ? c : "_",
			              1);
	}
	http_call_set_header(
		call, "Content-Disposition", "%s; filename=\"%s\"; filename*=UTF-8''%s",
		is_inline ? "inline" : "attachment", buffer_text(&plain), buffer_text(&encoded));
}

int http_call_apply_range(struct http_call *call, struct http_range *part, struct error *err)
{
	uint64_t size = part->end;
	enum range_kind kind = range_parse(http_call_header(call, "Range"), size, part);
	if (kind == RANGE_NONE)
		return 200;
	if (kind == RANGE_UNSATISFIABLE) {
		http_call_set_header(call, "Content-Range", "bytes */%" PRIu64, size);
		return http_call_fail(call, 416, err, "Range: the file has %" PRIu64 " bytes",
		                      size);
	}
	http_call_set_header(call, "Content-Range", "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
	                     part->start, part->end - 1, size);
	return 206;
}
