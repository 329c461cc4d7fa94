#include "runner/policy/target.h"

#include <ctype.h>
#include <string.h>

#include "runner/policy/pattern.h"

struct target_writer {
	struct http_target *target;
	size_t size; /* goes on counting past HTTP_TARGET_MAX */
};

static void put(struct target_writer *writer, int byte)
{
	if (writer->size < HTTP_TARGET_MAX)
		writer->target->text[writer->size] = (char)byte;
	writer->size++;
}

static void put_escape(struct target_writer *writer, int byte)
{
	static const char digits[] = "0123456789ABCDEF";
	put(writer, '%');
	put(writer, digits[byte >> 4]);
	put(writer, digits[byte & 15]);
}

static bool is_control(int byte)
{
	return byte < ' ' || byte == 0x7f;
}

/* A server may give a delimiter another meaning than its escape, so a delimiter stays escaped or
 * unescaped as it came. */
static void put_path_byte(struct target_writer *writer, int byte, bool was_escaped)
{
	bool unreserved = byte < 0x80 && (isalnum(byte) || strchr("-._~", byte));
	if (unreserved || (!was_escaped && strchr("/!$&'()*+,=:@[]", byte)))
		put(writer, byte);
	else
		put_escape(writer, byte);
}

/* Whether the segment that starts at `at` is "." or "..", however it is spelled or ended. */
static bool is_dot_segment(const char *path, size_t size, size_t at)
{
	size_t dots = 0;
	for (; at < size && dots <= 2; dots++) {
		int escaped = pattern_decode_escape(path + at, size - at);
		int byte = escaped < 0 ? path[at] : escaped;
		if (byte == '/' || byte == ';')
			break;
		if (byte != '.')
			return false;
		at += escaped < 0 ? 1 : 3;
	}
	return dots == 1 || dots == 2;
}

/* Writes the normalized path. Returns what makes it ambiguous, or NULL. */
static const char *put_path(struct target_writer *writer, const char *path, size_t size)
{
	for (size_t at = 0; at < size;) {
		int escaped = pattern_decode_escape(path + at, size - at);
		int byte = escaped < 0 ? (unsigned char)path[at] : escaped;
		if (is_control(byte))
			return "a control character";
		if (byte == '\\')
			return "a backslash";
		if (escaped < 0 && byte == '%')
			return "a '%' that starts no escape";
		if (escaped < 0 && byte == ';')
			return "a semicolon (send it as %3B)";
		bool repeats_slash = path[at] == '/' && at > 0 && path[at - 1] == '/';
		at += escaped < 0 ? 1 : 3;
		if (byte == '/' && is_dot_segment(path, size, at))
			return "a dot segment";
		if (!repeats_slash)
			put_path_byte(writer, byte, escaped >= 0);
		writer->target->encoded_slash |= escaped == '/';
	}
	return NULL;
}

static const char *put_query(struct target_writer *writer, const char *query, size_t size)
{
	for (size_t at = 0; at < size; at++) {
		int byte = (unsigned char)query[at];
		if (is_control(byte))
			return "a control character";
		if (byte == ' ' || byte >= 0x80)
			put_escape(writer, byte);
		else
			put(writer, byte);
	}
	return NULL;
}

int http_target_normalize(const char *text, size_t size, struct http_target *out_target,
                          struct error *err)
{
	if (size == 0 || *text != '/')
		return error_msg(err, EINVAL, "the request's path doesn't start with '/'");
	const char *query = memchr(text, '?', size) ?: text + size;
	struct target_writer writer = { out_target };
	out_target->encoded_slash = false;
	const char *flaw = memchr(text, '#', size)
	                           ? "a fragment"
	                           : put_path(&writer, text, (size_t)(query - text));
	out_target->path_size = writer.size;
	flaw = flaw ?: put_query(&writer, query, (size_t)(text + size - query));
	if (flaw)
		return error_msg(err, EINVAL, "the request's target is ambiguous: it has %s", flaw);
	if (writer.size > HTTP_TARGET_MAX)
		return error_msg(err, ENAMETOOLONG,
		                 "the request's target is longer than the limit of %d bytes",
		                 HTTP_TARGET_MAX);
	out_target->text[writer.size] = '\0';
	return 0;
}
