#include "runner/sandbox/common/mountinfo.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "fs/base/io.h"
#include "fs/base/path.h"

/* Room for the 100,000 mounts that the kernel allows a namespace by default. */
#define MOUNTINFO_BYTES_MAX (64 * MIB)

/* The kernel writes a space, a tab, a newline and a backslash as \ooo. */
static const char *unescape(char *field)
{
	char *to = field;
	for (const char *from = field; *from; to++) {
		if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
			from += 4;
		} else {
			*to = *from++;
		}
	}
	*to = '\0';
	return field;
}

static bool split(char *text, char **fields, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		fields[i] = strsep(&text, " ");
		if (!fields[i])
			return false;
	}
	return true;
}

/* Parses: id parent major:minor root point options [tags...] - type source options */
static bool parse_line(char *line, struct mount_record *record)
{
	char *dash = strstr(line, " - ");
	char *mount[6], *file_system[3], *colon;
	if (!dash || !split(dash + 3, file_system, ARRAY_SIZE(file_system)) ||
	    !split(line, mount, ARRAY_SIZE(mount)))
		return false;
	record->major = (unsigned)strtoul(mount[2], &colon, 10);
	if (*colon != ':')
		return false;
	record->minor = (unsigned)strtoul(colon + 1, NULL, 10);
	record->id = strtoull(mount[0], NULL, 10);
	record->parent = strtoull(mount[1], NULL, 10);
	record->root = unescape(mount[3]);
	record->point = unescape(mount[4]);
	record->flags = mount[5];
	record->type = file_system[0];
	record->options = file_system[2];
	return true;
}

int mountinfo_read(struct mountinfo *table, struct error *err)
{
	static const char path[] = "/proc/self/mountinfo";
	int rc = io_read_file(AT_FDCWD, path, MOUNTINFO_BYTES_MAX, &table->text, err);
	if (rc < 0)
		return rc;
	for (char *rest = table->text.data; rest && *rest;) {
		struct mount_record record;
		if (!parse_line(strsep(&rest, "\n"), &record))
			return error_msg(err, EBADMSG, "%s has a malformed line", path);
		if (!buffer_append(&table->records, &record, sizeof(record)))
			return error_oom(err);
	}
	return 0;
}

void mountinfo_free(struct mountinfo *table)
{
	buffer_free(&table->text);
	buffer_free(&table->records);
}

const struct mount_record *mountinfo_find(const struct mountinfo *table, const char *path)
{
	const struct mount_record *found = NULL;
	MOUNTINFO_EACH (record, table)
		if (path_within(path, record->point) &&
		    (!found || path_within(record->point, found->point)))
			found = record;
	return found;
}

const struct mount_record *mountinfo_find_id(const struct mountinfo *table, uint64_t id)
{
	MOUNTINFO_EACH (record, table)
		if (record->id == id)
			return record;
	return NULL;
}

bool mountinfo_has_flag(const struct mount_record *record, const char *flag)
{
	for (const char *next = record->flags; *next; next += *next == ',') {
		size_t size = strcspn(next, ",");
		if (size == strlen(flag) && strncmp(next, flag, size) == 0)
			return true;
		next += size;
	}
	return false;
}
