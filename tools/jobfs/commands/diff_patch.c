/* diff_patch.c - prints a diff as a patch, by passing each file's two versions to jobfs-patch. */
#include "tools/jobfs/commands/internal.h"

#include <string.h>
#include <sys/stat.h>

#include "fs/base/child.h"
#include "fs/base/cleanup.h"
#include "fs/base/frame.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "tools/jobfs/client/output.h"

/* Whether the path's first component is `name`, in any spelling that Windows treats as equal. */
static bool starts_with_name(const char *path, const char *name)
{
	size_t size = strlen(name);
	return strncasecmp(path, name, size) == 0 &&
	       strchr("/\\:", path[size + strspn(path + size, ". ")]);
}

static bool is_reserved_by_git(const struct changed_file *file)
{
	bool is_link = S_ISLNK(file->modes.after);
	for (const char *rest = file->path; *rest; rest += strspn(rest, "/\\")) {
		if (starts_with_name(rest, ".git") || starts_with_name(rest, "git~1") ||
		    (is_link && starts_with_name(rest, ".gitmodules")))
			return true;
		rest += strcspn(rest, "/\\");
	}
	return false;
}

/* Prints part of the patch: escaped for a terminal, and otherwise exact. */
static int print_part(struct buffer *part, struct error *err)
{
	if (!isatty(STDOUT_FILENO)) {
		(void)fwrite(part->data, 1, part->size, stdout);
		return output_check(err);
	}
	for (char *rest = part->data; rest && *rest;) {
		size_t size = strcspn(rest, "\t\n");
		char end = rest[size];
		rest[size] = '\0';
		AUTO_BUFFER struct buffer shown = { 0 };
		printf("%s%.1s", text_for_terminal(&shown, rest), &end);
		rest += size + (end != '\0');
	}
	return output_check(err);
}

/* Passes one version of a file from the daemon to jobfs-patch, or drops it if `socket` is -1. */
static int relay_version(int versions, int socket, struct error *err)
{
	AUTO_BUFFER struct buffer bytes = { 0 };
	int rc = frame_receive(versions, PATCH_FILE_MAX, &bytes, err);
	if (rc == -ECONNRESET)
		return error_msg(err, ENODATA, "the daemon ended before it had sent it all");
	return rc < 0 || socket < 0 ? rc : frame_send(socket, bytes.data, bytes.size, err);
}

static int relay_versions(int versions, int socket, struct error *err)
{
	return relay_version(versions, socket, err) ?: relay_version(versions, socket, err);
}

/* Sends one file to jobfs-patch, and receives its part of the patch. */
static int compare_file(const struct changed_file *file, int versions, int socket,
                        struct buffer *part, struct error *err)
{
	int rc = frame_send(socket, &file->modes, sizeof(file->modes), err);
	if (rc < 0)
		return rc;
	rc = frame_send(socket, file->path, strlen(file->path), err);
	if (rc < 0)
		return rc;
	rc = relay_versions(versions, socket, err);
	if (rc < 0)
		return rc;
	return frame_receive(socket, PATCH_MEMORY_MAX, part, err);
}

static int print_file(const struct changed_file *file, int versions, int socket, struct error *err)
{
	AUTO_BUFFER struct buffer part = { 0 };
	int rc = compare_file(file, versions, socket, &part, err);
	if (rc == -ECONNRESET)
		return error_msg(err, EIO,
		                 "'%.300s': " PATCH_PROGRAM " ended while it compared this file, "
		                 "for which it may take %d s and %s",
		                 file->path, PATCH_SECONDS_MAX, size_format(PATCH_MEMORY_MAX).text);
	return rc < 0 ? rc : print_part(&part, err);
}

int diff_print_patch(const struct changed_file *files, size_t count, int versions,
                     struct error *err)
{
	AUTO_CHILD struct child child = { 0 };
	int rc = count > 0 ? child_start_with_handshake(PATCH_PROGRAM, &child, err) : 0;
	size_t left_out = 0;
	const char *example = NULL;
	for (size_t i = 0; rc == 0 && i < count; i++) {
		if (is_reserved_by_git(&files[i])) {
			left_out++;
			example = example ?: files[i].path;
			rc = relay_versions(versions, -1, err);
		} else {
			rc = print_file(&files[i], versions, child.socket, err);
		}
	}
	if (rc == 0 && example)
		output_message("left out: %zu that git would refuse as its own, such as '%s'",
		               left_out, example);
	return rc;
}
