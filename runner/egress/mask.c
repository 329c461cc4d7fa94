#include "runner/egress/mask.h"

#include <ctype.h>
#include <string.h>

bool mask_add(struct mask *mask, const char *form)
{
	for (const char *known = NULL; (known = buffer_next_string(&mask->forms, known));)
		if (strcmp(known, form) == 0)
			return true;
	return !*form || buffer_add_string(&mask->forms, form);
}

size_t mask_longest_form(const struct mask *mask)
{
	size_t longest = 0;
	for (const char *form = NULL; (form = buffer_next_string(&mask->forms, form));)
		longest = MAX(longest, strlen(form));
	return longest;
}

/* Overwrites in `shown` each form that begins in the first `starts` bytes of `text`. `shown` is
 * `text` or a copy of it. Returns the offset at which the last such form ends. */
static size_t hide(const struct mask *mask, const char *text, size_t size, size_t starts,
                   char *shown)
{
	size_t hidden_end = 0;
	for (const char *form = NULL; (form = buffer_next_string(&mask->forms, form));) {
		size_t length = strlen(form);
		for (size_t at = 0; at < starts; at++) {
			const char *found = memmem(text + at, size - at, form, length);
			if (!found || (size_t)(found - text) >= starts)
				break;
			at = (size_t)(found - text);
			memset(shown + at, '*', length);
			hidden_end = MAX(hidden_end, at + length);
		}
	}
	return hidden_end;
}

void mask_text(const struct mask *mask, char *bytes, size_t size)
{
	if (!mask_active(mask) || size == 0)
		return;
	/* Searching a copy finds a form even where another overlaps it. */
	AUTO_BUFFER struct buffer copy = { 0 };
	if (buffer_append(&copy, bytes, size))
		hide(mask, copy.data, size, size, bytes);
	else
		memset(bytes, '*', size);
}

static bool may_be_in_form(const struct mask *mask, char byte)
{
	return byte != '\0' && (isalnum((unsigned char)byte) || strchr("-._~+/=%", byte) ||
	                        memchr(mask->forms.data, byte, mask->forms.size));
}

/* Counts the last bytes that might be the start of a form, judging by their character class alone.
 * If only a true start were held back, a job whose guesses the server echoes could work out a
 * secret from which bytes arrive late. */
static size_t count_undecided(const struct mask *mask, const char *text, size_t size)
{
	size_t longest = mask_longest_form(mask), tail = 0;
	while (tail + 1 < longest && tail < size && may_be_in_form(mask, text[size - tail - 1]))
		tail++;
	return tail;
}

/* Appends all held bytes but the last `kept` to `out`, masked. */
static bool flush_held(struct mask *mask, size_t kept, struct buffer *out)
{
	size_t size = mask->held.size, passed = size - kept, start = out->size;
	if (passed == 0)
		return true;
	if (!buffer_append(out, mask->held.data, size))
		return false;
	memset(out->data + start, '*', mask->held_hidden);
	size_t hidden_end = hide(mask, mask->held.data, size, passed, out->data + start);
	hidden_end = MAX(hidden_end, mask->held_hidden);
	mask->held_hidden = hidden_end > passed ? hidden_end - passed : 0;
	buffer_consume(&mask->held, passed);
	return buffer_splice(out, start + passed, kept, "", 0);
}

bool mask_feed(struct mask *mask, const void *bytes, size_t size, struct buffer *out)
{
	return buffer_append(&mask->held, bytes, size) &&
	       flush_held(mask, count_undecided(mask, mask->held.data, mask->held.size), out);
}

bool mask_flush(struct mask *mask, struct buffer *out)
{
	return flush_held(mask, 0, out);
}

void mask_free(struct mask *mask)
{
	buffer_free(&mask->forms);
	buffer_free(&mask->held);
	mask->held_hidden = 0;
}
