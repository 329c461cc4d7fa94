#include "tools/helpers/unpacker/root_shape.h"

#include <stdio.h>
#include <string.h>

#include "fs/base/text.h"
#include "tools/helpers/unpacker/digest.h"

enum {
	SHA256_DIGITS = 64
};

static bool is_blob(const char *path)
{
	return text_starts(path, "blobs/sha256/") || text_starts(path, "blobs/sha512/") ||
	       text_starts(path, "sha256:") || strspn(path, "0123456789abcdef") == SHA256_DIGITS;
}

static bool lists_blobs(const char *path)
{
	static const char *const names[] = {
		"index.json", "manifest.json", "oci-layout", "repositories", "version",
	};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(path, names[i]) == 0)
			return true;
	return false;
}

void root_shape_add(struct root_shape *shape, const struct stream_record *entry)
{
	const char *path = entry->path;
	size_t size = strcspn(path, "/");
	const char *below = path + size + (path[size] == '/');
	if (size == 0)
		return;
	if (!*shape->first)
		(void)snprintf(shape->first, sizeof(shape->first), "%.*s", (int)size, path);
	shape->has_second |= strlen(shape->first) != size || !text_starts(path, shape->first);
	shape->has_nested_bin |= strcmp(below, "bin") == 0;
	shape->has_nested_etc |= strcmp(below, "etc") == 0;
	if (entry->kind == STREAM_DIRECTORY)
		return;
	if (is_blob(path) || is_blob(below))
		shape->has_blob = true;
	else if (!lists_blobs(path) && !lists_blobs(below))
		shape->has_other_file = true;
}

int root_shape_check(const struct root_shape *shape, struct error *err)
{
	if (!shape->has_blob || shape->has_other_file)
		return 0;
	if (!shape->has_second && strcmp(shape->first, "blobs") != 0 && !is_blob(shape->first))
		return error_msg(err, EINVAL,
		                 "its image is in the directory '%s': import that directory itself",
		                 shape->first);
	return error_msg(
		err, EINVAL,
		"it has an image's layers, but no valid index.json or manifest.json" FETCH_AGAIN);
}

const char *root_shape_wrapper(const struct root_shape *shape)
{
	bool is_wrapped = !shape->has_second && shape->has_nested_bin && shape->has_nested_etc;
	return is_wrapped ? shape->first : NULL;
}
