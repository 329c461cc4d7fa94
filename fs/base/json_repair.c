/* json_repair(), which json.h describes: a one-pass scanner that knows only strings and escapes. */
#include "fs/base/json.h"

#include <string.h>

#define CTRL_Z '\x1a'

enum {
	ESCAPE_SIZE = sizeof("\\u0000") - 1,
	HIGH_SURROGATE = 0xd800,
	LOW_SURROGATE = 0xdc00,
	SURROGATE_MASK = ~0x3ff,
};

struct repair_scanner {
	const char *next, *end;
	struct buffer *out;
	bool in_string;
	size_t line, first_replaced_line;
};

static size_t remaining(const struct repair_scanner *scanner)
{
	return (size_t)(scanner->end - scanner->next);
}

static void copy(struct repair_scanner *scanner, size_t size)
{
	buffer_append(scanner->out, scanner->next, size);
	scanner->next += size;
}

static void substitute(struct repair_scanner *scanner, size_t size, const char *text)
{
	buffer_append(scanner->out, text, strlen(text));
	scanner->next += size;
}

static void replace_character(struct repair_scanner *scanner, size_t size)
{
	scanner->first_replaced_line = scanner->first_replaced_line ?: scanner->line;
	substitute(scanner, size, "\\ufffd");
}

/* The value of the \uXXXX that is `offset` bytes ahead, or -1 if there is none. */
static long escaped_unit(const struct repair_scanner *scanner, size_t offset)
{
	char escape[ESCAPE_SIZE + 1] = "";
	if (remaining(scanner) >= offset + ESCAPE_SIZE)
		memcpy(escape, scanner->next + offset, ESCAPE_SIZE);
	bool is_unit = escape[0] == '\\' && escape[1] == 'u' &&
	               strspn(escape + 2, "0123456789abcdefABCDEF") == 4;
	return is_unit ? strtol(escape + 2, NULL, 16) : -1;
}

static void scan_escape(struct repair_scanner *scanner)
{
	long unit = escaped_unit(scanner, 0), half = unit & SURROGATE_MASK;
	if (half == HIGH_SURROGATE &&
	    (escaped_unit(scanner, ESCAPE_SIZE) & SURROGATE_MASK) == LOW_SURROGATE)
		copy(scanner, (size_t)2 * ESCAPE_SIZE);
	else if (unit == 0 || half == HIGH_SURROGATE || half == LOW_SURROGATE)
		replace_character(scanner, ESCAPE_SIZE);
	else
		copy(scanner, MIN(remaining(scanner), 2));
}

/* A raw line ending stays an error, since it usually means that a quote is missing. */
static void scan_in_string(struct repair_scanner *scanner)
{
	unsigned char c = (unsigned char)*scanner->next;
	scanner->in_string = c != '"';
	if (c == '\\') {
		scan_escape(scanner);
	} else if (c == '\0') {
		replace_character(scanner, 1);
	} else if (c < ' ' && c != '\n' && c != '\r') {
		buffer_printf(scanner->out, "\\u%04x", c);
		scanner->next++;
	} else {
		copy(scanner, 1);
	}
}

static void scan_outside_string(struct repair_scanner *scanner)
{
	char c = *scanner->next;
	scanner->in_string = c == '"';
	scanner->line += c == '\n';
	if (c == '\0' || c == CTRL_Z)
		substitute(scanner, 1, " ");
	else if (remaining(scanner) >= 3 && memcmp(scanner->next, "NaN", 3) == 0)
		substitute(scanner, 3, "null");
	else
		copy(scanner, 1);
}

size_t json_repair(const char *text, size_t size, struct buffer *out)
{
	struct repair_scanner scanner = { .next = text, .end = text + size, .out = out, .line = 1 };
	while (remaining(&scanner) > 0)
		if (scanner.in_string)
			scan_in_string(&scanner);
		else
			scan_outside_string(&scanner);
	return scanner.first_replaced_line;
}

json_t *json_load_replacing(const char *text, size_t size, bool *out_was_replaced,
                            json_error_t *out_fault)
{
	AUTO_BUFFER struct buffer repaired = { 0 };
	/* Those replacements keep the size. A text that grows is invalid, and jansson says why. */
	bool is_replaced = json_repair(text, size, &repaired) > 0 && repaired.size == size;
	if (out_was_replaced)
		*out_was_replaced = is_replaced;
	return json_loadb(is_replaced ? repaired.data : text, size, 0, out_fault);
}
