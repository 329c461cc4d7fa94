#include "runner/egress/byte_range.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define UNKNOWN UINT64_MAX
#define AZURE_RANGE "x-ms-range" /* its servers take Range too, but prefer this */

/* Reads the number at `*text`, or gives UNKNOWN if there is none. Larger numbers than INT64_MAX
 * become that, so that adding a margin can't overflow. */
static uint64_t take_number(const char **text)
{
	size_t digits = strspn(*text, "0123456789");
	uint64_t number = strtoull(*text, NULL, 10);
	*text += digits;
	return digits > 0 ? MIN(number, (uint64_t)INT64_MAX) : UNKNOWN;
}

static bool take_word(const char **text, const char *word)
{
	bool found = strncasecmp(*text, word, strlen(word)) == 0;
	*text += found ? strlen(word) : 0;
	return found;
}

/* Reads `unit` and "FIRST-LAST", of which either number may be missing. */
static bool take_span(const char **text, const char *unit, uint64_t *out_first, uint64_t *out_last)
{
	if (!*text || !take_word(text, unit))
		return false;
	*out_first = take_number(text);
	if (!take_word(text, "-"))
		return false;
	*out_last = take_number(text);
	return true;
}

/* In an upload, Azure's header says where the body is to be written. */
bool byte_range_is_in_field(const struct http_message *request, const struct http_field *field)
{
	return http_field_is(field, "Range") ||
	       (request->parser.method == HTTP_GET && http_field_is(field, AZURE_RANGE));
}

struct byte_range byte_range_of(const struct http_message *request, const struct mask *mask)
{
	const char *name = http_message_count(request, AZURE_RANGE) > 0 ? AZURE_RANGE : "Range";
	const char *text = http_message_value(request, name);
	uint64_t first, last;
	if (!mask_active(mask) || request->parser.method != HTTP_GET ||
	    http_message_count(request, name) != 1 || !take_span(&text, "bytes=", &first, &last) ||
	    *text)
		return (struct byte_range){ 0 };
	uint64_t margin = mask_longest_form(mask) - 1;
	if (first != UNKNOWN)
		return (struct byte_range){ first <= last, first, last, .margin = margin };
	return (struct byte_range){ last > 0 && last != UNKNOWN, 0, UNKNOWN, last, margin };
}

void byte_range_write_widened(const struct byte_range *range, struct buffer *out)
{
	buffer_printf(out, "Range: bytes=");
	if (range->suffix == 0)
		buffer_printf(out, "%" PRIu64, range->first - MIN(range->first, range->margin));
	buffer_printf(out, "-");
	uint64_t end = range->suffix ?: range->last;
	if (end != UNKNOWN)
		buffer_printf(out, "%" PRIu64, MIN(end + range->margin, (uint64_t)INT64_MAX));
	buffer_printf(out, "\r\n");
}

/* A response's Content-Range. */
struct content_range {
	uint64_t first, last, total;
};

static bool parse_content_range(const struct http_message *response, struct content_range *sent)
{
	const char *text = http_message_value(response, "Content-Range");
	if (!take_span(&text, "bytes ", &sent->first, &sent->last) || !take_word(&text, "/"))
		return false;
	sent->total = take_word(&text, "*") ? UNKNOWN : take_number(&text);
	return !*text && sent->first <= sent->last && sent->last < sent->total &&
	       (response->framing != FRAMING_LENGTH ||
	        response->length == sent->last - sent->first + 1);
}

bool byte_range_is_in_response(const struct http_message *response)
{
	struct content_range sent;
	if (parse_content_range(response, &sent) && sent.first == 0 && sent.last + 1 == sent.total)
		return false;
	const char *range = http_message_value(response, "Content-Range") ?: "";
	const char *type = http_message_value(response, "Content-Type") ?: "";
	return response->parser.status_code < HTTP_STATUS_MULTIPLE_CHOICES &&
	       (take_word(&range, "bytes") || take_word(&type, "multipart/byteranges"));
}

static void describe_part(struct body_part *part, uint64_t first, uint64_t total)
{
	char span[48] = "*", size[24] = "*";
	if (part->size > 0)
		(void)snprintf(span, sizeof(span), "%" PRIu64 "-%" PRIu64, first,
		               first + part->size - 1);
	if (total != UNKNOWN)
		(void)snprintf(size, sizeof(size), "%" PRIu64, total);
	(void)snprintf(part->content_range, sizeof(part->content_range), "bytes %s/%s", span, size);
}

int byte_range_find_part(const struct byte_range *range, const struct http_message *response,
                         struct body_part *out_part, struct error *err)
{
	if (!range->is_set)
		return error_msg(err, EPROTO,
		                 "it is partial, so a secret in it couldn't be masked: ask for a "
		                 "part with GET and one Range");
	struct content_range sent;
	if (!parse_content_range(response, &sent))
		return error_msg(err, EPROTO, "its Content-Range doesn't describe its body");
	uint64_t first = range->suffix ? sent.total - MIN(sent.total, range->suffix) : range->first;
	/* A server may send less than it was asked for. Only the resource's own ends need no
	 * margin. */
	uint64_t begin = sent.first > 0 ? sent.first + range->margin : 0, end = sent.last + 1;
	if (end < sent.total)
		end -= MIN(end, range->margin);

	struct body_part part = { 0 };
	if (first >= begin && first < end)
		part = (struct body_part){ first - sent.first,
			                   MIN(range->last, end - 1) - first + 1 };
	else if (first < sent.total)
		return error_msg(err, EPROTO,
		                 "it lacks the bytes around the range, so a secret in it couldn't "
		                 "be masked: ask without Range");
	describe_part(&part, first, sent.total);
	*out_part = part;
	return 0;
}
