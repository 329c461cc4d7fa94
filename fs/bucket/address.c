#include "fs/bucket/address.h"

#include <stdlib.h>
#include <string.h>

#include "fs/base/text.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
	WORD_MAX = 255,
	PREFIX_MAX = 512, /* of the 1,024 bytes that a key may have */
};

static int set_field(void *field, const char *text, size_t size, struct error *err)
{
	char **string = field;
	free(*string);
	*string = strndup(text, size);
	return *string ? 0 : error_oom(err);
}

/* The error doesn't quote the text, since it may have a password in it. */
int bucket_address_parse_endpoint(const char *text, void *field, struct error *err)
{
	size_t scheme = 0;
	if (text_starts_any_case(text, "https://"))
		scheme = strlen("https://");
	else if (text_starts_any_case(text, "http://"))
		scheme = strlen("http://");
	size_t size = scheme + strspn(text + scheme, ALPHANUMERIC ".-_:[]");
	if (scheme == 0 || size == scheme || text[size + strspn(text + size, "/")])
		return error_msg(
			err, EINVAL,
			"must be http:// or https://, a host, and at most a port: the bucket has a "
			"key of its own, and credentials come from the AWS_* variables");
	return set_field(field, text, size, err);
}

int bucket_address_parse_word(const char *text, void *field, struct error *err)
{
	size_t size = strlen(text);
	if (!strspn(text, ALPHANUMERIC) || size > WORD_MAX ||
	    text[strspn(text, ALPHANUMERIC ".-_")])
		return error_msg(err, EINVAL,
		                 "'%.100s' must be up to %d letters, digits, '.', '-' and '_'",
		                 text, WORD_MAX);
	return set_field(field, text, size, err);
}

int bucket_address_parse_prefix(const char *text, void *field, struct error *err)
{
	const char *start = text + strspn(text, "/");
	size_t size = strlen(start);
	while (size > 0 && start[size - 1] == '/')
		size--;
	if (size > PREFIX_MAX || start[strspn(start, ALPHANUMERIC ".-_/")] || *start == '.' ||
	    memmem(start, size, "/.", 2) || memmem(start, size, "//", 2))
		return error_msg(err, EINVAL,
		                 "'%.100s' must be up to %d letters, digits, '.', '-', '_' and "
		                 "single slashes, with no part that starts with a dot",
		                 text, PREFIX_MAX);
	return size > 0 ? set_field(field, start, size, err) : 0;
}

void bucket_address_free(struct bucket_address *address)
{
	free(address->endpoint);
	free(address->name);
	free(address->prefix);
	free(address->region);
}
