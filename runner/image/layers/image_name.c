/* image_name.c - the names of images. They are safe in a terminal and in a URL's path. */
#include <string.h>

#include "fs/base/text.h"
#include "runner/image/layers/internal.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define DEFAULT_TAG ":latest"

/* Whether each part between the separators starts with a letter, a digit or an underscore. */
static bool has_valid_parts(const char *name)
{
	for (;; name++) {
		if (strspn(name, ALPHANUMERIC "_") == 0)
			return false;
		name += strspn(name, ALPHANUMERIC "._-");
		if (*name == '\0' || !strchr("/:@", *name))
			return *name == '\0';
	}
}

int image_name_parse(const char *given, struct image_name *out_name, struct error *err)
{
	size_t size = strlen(given), tag_size = strlen(DEFAULT_TAG);
	if (size > IMAGE_NAME_MAX || !has_valid_parts(given))
		return error_msg(
			err, EINVAL,
			"'%.100s' is not a valid image name: use up to %d letters, digits, "
			"'.', '_' or '-', as in tools, debian:12 or registry.example/team/app:1",
			given, IMAGE_NAME_MAX);
	while (size > tag_size && text_starts(given + size - tag_size, DEFAULT_TAG))
		size -= tag_size;
	*(char *)mempcpy(out_name->text, given, size) = '\0';
	return 0;
}

int image_name_check(const char *name, struct error *err)
{
	return image_name_parse(name, &(struct image_name){ 0 }, err);
}
