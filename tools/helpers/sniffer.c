/* jobfs-sniffer - answers each packet of a file's first bytes with their MIME type.
 *
 * Its first packet is SNIFFER_READY, or says why it can't work. See fs/artifact/sniffer.h.
 */
#include "fs/artifact/sniffer.h"

#include <ctype.h>
#include <magic.h>
#include <string.h>
#include <unistd.h>

#include "fs/base/text.h"
#include "tools/helpers/confine.h"

#define MEMORY_MAX (512 * MIB)

enum {
	SECONDS_MAX = 1, /* for one file, which as a rule takes under a millisecond */
	CHARACTER_MAX = 4,
	FLAGS = MAGIC_MIME_TYPE | MAGIC_NO_CHECK_COMPRESS | MAGIC_NO_CHECK_ELF,
};

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t\r\n");
}

/* Whether the text declares a format: markup, a script, PostScript, RTF or PDF. */
static bool has_signature(const char *text)
{
	return *text == '<' || text_starts(text, "#!") || text_starts(text, "%!") ||
	       text_starts(text, "{\\rtf") || text_starts(text, "%PDF-");
}

/* For libmagic one control character, as in a log, makes a file binary. Here a file is text if it
 * is UTF-8 and under half of it is such characters, which leaves out UTF-16 without its mark. The
 * last character may have been cut in two. In another encoding, such characters and the bytes that
 * aren't UTF-8 may be a tenth. */
static const char *detect_text_with_controls(const char *bytes, size_t size)
{
	AUTO_BUFFER struct buffer spaced = { 0 }, text = { 0 };
	size_t whole_size = size < SNIFF_BYTES ? size : size - CHARACTER_MAX, controls = 0;
	for (size_t i = 0; i < size; i++) {
		bool is_control = (unsigned char)bytes[i] < ' ' && !isspace(bytes[i]);
		controls += is_control;
		buffer_append(&spaced, is_control ? " " : &bytes[i], 1);
	}
	if (2 * controls >= size || spaced.failed)
		return MIME_UNKNOWN;
	if (strncmp(text_as_utf8(&text, spaced.data), spaced.data, whole_size) == 0)
		return strlen(bytes) < size ? MIME_MOSTLY_TEXT : "text/plain";
	size_t invalid = (text.size - size) / 2; /* U+FFFD takes three bytes in place of one */
	return controls + invalid <= size / 10 ? MIME_MOSTLY_TEXT : MIME_UNKNOWN;
}

/* Recognizes SVG by its first element. libmagic misses <svg> after a comment, and finds it inside
 * other XML. */
static bool is_svg(const char *text)
{
	while (text_starts(text, "<?") || text_starts(text, "<!") || text_starts(text, "]")) {
		bool comment = text_starts(text, "<!--");
		/* A DOCTYPE's own declarations, between brackets, are skipped one by one. */
		const char *end = comment ? strstr(text, "-->") : strpbrk(text, "[>");
		if (!end)
			return false;
		text = skip_blanks(end + (comment ? strlen("-->") : 1));
	}
	return text_starts(text, "<svg") && text[4] && strchr(" \t\r\n/>:", text[4]);
}

static const char *query_magic(magic_t magic, int flags, const char *bytes, size_t size)
{
	const char *type =
		magic_setflags(magic, flags) < 0 ? NULL : magic_buffer(magic, bytes, size);
	return type ? type : MIME_UNKNOWN;
}

/* Telling text from other bytes takes libmagic microseconds. Its patterns take a millisecond more,
 * and only guess at text without a signature. `bytes` ends in a NUL. */
static const char *detect_type(magic_t magic, const char *bytes, size_t size)
{
	const char *type = query_magic(magic, FLAGS | MAGIC_NO_CHECK_SOFT, bytes, size);
	const char *text = skip_blanks(bytes + (text_starts(bytes, "\xef\xbb\xbf") ? 3 : 0));
	if (strcmp(type, MIME_UNKNOWN) == 0) {
		type = query_magic(magic, FLAGS, bytes, size);
		return strcmp(type, MIME_UNKNOWN) == 0 ? detect_text_with_controls(bytes, size)
		                                       : type;
	}
	if (!has_signature(text))
		return type;
	if (is_svg(text))
		return "image/svg+xml";
	type = query_magic(magic, FLAGS | MAGIC_NO_CHECK_CSV, text, size - (size_t)(text - bytes));
	/* libmagic takes any text that mentions a PDF's header near its start for one. */
	if (strcmp(type, "application/pdf") == 0 && !text_starts(text, "%PDF-"))
		return "text/plain";
	return strcmp(type, "image/svg+xml") == 0 ? "text/xml" : type;
}

/* DOS ends a text with Ctrl-Z, in any code page. Some programs pad the last block with it, and an
 * editor adds a line ending. */
static void replace_final_ctrl_z(char *bytes, size_t size)
{
	while (size > 0 && bytes[size - 1] && strchr("\x1a\r\n", bytes[size - 1]))
		if (bytes[--size] == '\x1a')
			bytes[size] = '\n';
}

static void send_packet(const char *text)
{
	if (write(STDOUT_FILENO, text, strlen(text)) < 0)
		_exit(1);
}

static int prepare(magic_t magic, struct error *err)
{
	if (!magic)
		return error_oom(err);
	if (magic_load(magic, NULL) < 0)
		return error_msg(err, ENOENT, "load libmagic's patterns: %s", magic_error(magic));
	/* The first use reads a locale's files, which are out of reach afterwards. */
	AUTO_BUFFER struct buffer text = { 0 };
	text_as_utf8(&text, "\xc3\xa9");
	return confine(MEMORY_MAX, err);
}

int main(void)
{
	struct error err;
	magic_t magic = magic_open(FLAGS);
	if (prepare(magic, &err) < 0) {
		send_packet(err.text);
		_exit(1);
	}
	send_packet(SNIFFER_READY);

	static char bytes[SNIFF_BYTES + 1];
	for (ssize_t size; (size = read(STDIN_FILENO, bytes, SNIFF_BYTES)) > 0;) {
		replace_final_ctrl_z(bytes, (size_t)size);
		if (size == 1) /* too short for libmagic to call it text */
			bytes[size++] = '\n';
		bytes[size] = '\0';
		confine_cpu_time(SECONDS_MAX);
		send_packet(detect_type(magic, bytes, (size_t)size));
	}
	_exit(0);
}
