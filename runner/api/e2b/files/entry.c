/* entry.c - describes a file as the protocol's EntryInfo. */
#include "runner/api/e2b/files/files.h"

#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"

static json_t *describe_permissions(mode_t mode)
{
	char text[] = "-rwxrwxrwx";
	text[0] = "?pc?d?b?-?l?s???"[(mode & S_IFMT) >> 12];
	for (size_t bit = 0; bit < 9; bit++)
		if (!(mode >> bit & 1))
			text[9 - bit] = '-';
	return json_string(text);
}

/* A pipe or a device counts as a file, since the SDKs drop an entry that has no type. */
static const char *type_name(mode_t mode)
{
	if (S_ISDIR(mode))
		return "FILE_TYPE_DIRECTORY";
	return S_ISLNK(mode) ? "FILE_TYPE_SYMLINK" : "FILE_TYPE_FILE";
}

static json_t *describe_metadata(const json_t *xattrs)
{
	json_t *metadata = xattrs ? json_object() : NULL;
	const char *key;
	const json_t *value;
	json_object_foreach ((json_t *)xattrs, key, value) {
		AUTO_FREE char *bytes = wire_to_bytes(value);
		json_object_set_new(metadata, key, text_to_json(bytes ?: ""));
	}
	return metadata;
}

/* The owners are those that `ls` shows in the sandbox. */
json_t *e2b_describe_file(const struct e2b_user *user, const struct file_stat *file)
{
	/* clang-format off */
	return json_pack("{s:o, s:o, s:s, s:I, s:i, s:o, s:s, s:s, s:s, s:o*, s:o*}",
	                 "name", text_to_json(file->path[1] ? basename(file->path) : file->path),
	                 "path", text_to_json(file->path),
	                 "type", type_name(file->mode),
	                 "size", (json_int_t)file->size,
	                 "mode", (int)(file->mode & ACCESSPERMS),
	                 "permissions", describe_permissions(file->mode),
	                 "owner", file->owner ?: user->name,
	                 "group", file->group ?: user->name,
	                 "modifiedTime", time_format(file->modified).text,
	                 "symlinkTarget", file->target ? text_to_json(file->target) : NULL,
	                 "metadata", describe_metadata(file->xattrs));
	/* clang-format on */
}
