#include "fs/base/text.h"

#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

static const char hex_digits[] = "0123456789abcdef";
static locale_t utf8_locale;

static void load_locale(void)
{
	utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* The size of the character that starts `bytes`, or 0 if they aren't UTF-8. */
static size_t decode(const char *bytes, wchar_t *out_char)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	*out_char = (unsigned char)bytes[0];
	if (*out_char < 0x80)
		return 1;
	pthread_once(&once, load_locale);
	locale_t previous = uselocale(utf8_locale);
	size_t size = mbrtowc(out_char, bytes, strnlen(bytes, 4), &(mbstate_t){ 0 });
	uselocale(previous);
	return size <= 4 && *out_char <= 0x10ffff ? size : 0;
}

/* Only a conversion has libc load the converter, which the locale's files name. */
void text_load_locale(void)
{
	decode("\xc2\xa0", &(wchar_t){ 0 });
}

static bool is_harmless(wchar_t c)
{
	if (c < 0x80)
		return c >= ' ' && c != 0x7f;
	bool reorders = c == 0x61c || c == 0x200e || c == 0x200f || (c >= 0x202a && c <= 0x202e) ||
	                (c >= 0x2066 && c <= 0x2069);
	return !reorders && iswprint_l((wint_t)c, utf8_locale);
}

const char *text_for_terminal(struct buffer *out, const char *bytes)
{
	while (*bytes) {
		wchar_t c;
		size_t size = decode(bytes, &c);
		if (size > 0 && is_harmless(c)) {
			buffer_append(out, bytes, size);
			bytes += size;
		} else if (*bytes == '\n' || *bytes == '\t') {
			buffer_append(out, *bytes++ == '\n' ? "\\n" : "\\t", 2);
		} else {
			buffer_append(out, "\\x", 2);
			text_hex(out, bytes++, 1);
		}
	}
	return buffer_text(out);
}

const char *text_as_utf8(struct buffer *out, const char *bytes)
{
	while (*bytes) {
		wchar_t c;
		size_t size = decode(bytes, &c);
		if (size > 0)
			buffer_append(out, bytes, size);
		else
			buffer_append(out, "\xef\xbf\xbd", 3);
		bytes += MAX(size, 1);
	}
	return buffer_text(out);
}

const char *text_hex(struct buffer *out, const void *bytes, size_t size)
{
	const unsigned char *next = bytes;
	for (size_t i = 0; i < size; i++)
		buffer_append(out, (char[]){ hex_digits[next[i] >> 4], hex_digits[next[i] & 15] },
		              2);
	return buffer_text(out);
}

const char *text_unhex(struct buffer *out, const char *hex)
{
	size_t size = strlen(hex);
	if (size % 2 != 0 || strspn(hex, hex_digits) != size)
		return NULL;
	for (; *hex; hex += 2) {
		ptrdiff_t high = strchr(hex_digits, hex[0]) - hex_digits;
		ptrdiff_t low = strchr(hex_digits, hex[1]) - hex_digits;
		buffer_append(out, &(char){ (char)(high << 4 | low) }, 1);
	}
	return buffer_text(out);
}

void text_random(char *out, size_t size)
{
	arc4random_buf(out, size - 1);
	for (size_t i = 0; i < size - 1; i++)
		out[i] = hex_digits[out[i] & 0xf];
	out[size - 1] = '\0';
}

bool text_is_utf8(const char *bytes)
{
	AUTO_BUFFER struct buffer text = { 0 };
	return strcmp(text_as_utf8(&text, bytes), bytes) == 0;
}

bool text_starts(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

bool text_starts_any_case(const char *text, const char *start)
{
	return strncasecmp(text, start, strlen(start)) == 0;
}
