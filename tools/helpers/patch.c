/* jobfs-patch - writes the change of one file after another as `git diff --binary` would.
 *
 * libgit2 finds the hunks and packs binary files. Outside a repository it knows nothing of modes
 * and links, so the headers are written here. See runner/api/control/patch_protocol.h.
 */
#include "runner/api/control/patch_protocol.h"

#include <git2.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/base/frame.h"
#include "tools/helpers/confine.h"

#define BINARY_MARK "GIT binary patch\n"

enum {
	/* Finding hunks takes about 100 bytes a line, so a file with more counts as binary. */
	LINES_MAX = 2000000
};

struct file_version {
	git_filemode_t mode; /* 0 if there is no such file */
	struct buffer bytes;
};

static const struct file_version absent;

static git_filemode_t git_mode(uint32_t mode)
{
	if (!S_ISREG(mode))
		return mode ? GIT_FILEMODE_LINK : 0;
	return mode & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
}

static bool is_plain(unsigned char c)
{
	return c >= ' ' && c < 0x7f && c != '"' && c != '\\';
}

/* Writes a path as git does. It is quoted even for a space, which git's reader could otherwise take
 * for the name's end. */
static void put_name(struct buffer *out, const char *prefix, const char *path)
{
	const char *quote = "";
	for (const char *c = path; *c; c++)
		if (*c == ' ' || !is_plain(*c))
			quote = "\"";
	buffer_printf(out, "%s%s", quote, prefix);
	for (const char *c = path; *c; c++)
		if (is_plain(*c))
			buffer_append(out, c, 1);
		else
			buffer_printf(out, "\\%03o", (unsigned char)*c);
	buffer_printf(out, "%s", quote);
}

static void put_header(struct buffer *out, const char *path, git_filemode_t before,
                       git_filemode_t after)
{
	buffer_printf(out, "diff --git ");
	put_name(out, "a/", path);
	buffer_printf(out, " ");
	put_name(out, "b/", path);
	buffer_printf(out, "\n");
	if (!before)
		buffer_printf(out, "new file mode %o\n", after);
	else if (!after)
		buffer_printf(out, "deleted file mode %o\n", before);
	else if (before != after)
		buffer_printf(out, "old mode %o\nnew mode %o\n", before, after);
}

static int put_id(struct buffer *out, const char *label, const struct file_version *version)
{
	git_oid id = { 0 };
	if (version->mode && git_odb_hash(&id, buffer_text(&version->bytes), version->bytes.size,
	                                  GIT_OBJECT_BLOB) < 0)
		return -1;
	char hex[GIT_OID_HEXSZ + 1];
	buffer_printf(out, "%s%s", label, git_oid_tostr(hex, sizeof(hex), &id));
	return 0;
}

/* git needs whole ids to apply a binary patch, and to merge with --3way. */
static int put_index(struct buffer *out, const struct file_version *before,
                     const struct file_version *after)
{
	if (put_id(out, "index ", before) < 0 || put_id(out, "..", after) < 0)
		return -1;
	if (before->mode == after->mode)
		buffer_printf(out, " %o", after->mode);
	buffer_printf(out, "\n");
	return 0;
}

static void put_side(struct buffer *out, const char *label, const char *prefix, const char *path)
{
	buffer_printf(out, "%s ", label);
	put_name(out, path ? prefix : "", path ?: "/dev/null");
	buffer_printf(out, "\n");
}

static bool is_binary(const struct buffer *bytes)
{
	size_t lines = 0;
	for (size_t i = 0; i < bytes->size; i++)
		if (bytes->data[i] == '\0' || (bytes->data[i] == '\n' && ++lines > LINES_MAX))
			return true;
	return false;
}

static int put_body(struct buffer *out, const struct buffer *before, const struct buffer *after,
                    bool binary)
{
	git_diff_options options = GIT_DIFF_OPTIONS_INIT;
	options.flags = binary ? GIT_DIFF_FORCE_BINARY | GIT_DIFF_SHOW_BINARY
	                       : GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC;
	git_patch *patch = NULL;
	git_buf text = { 0 };
	int rc = git_patch_from_buffers(&patch, buffer_text(before), before->size, "file",
	                                buffer_text(after), after->size, "file", &options);
	if (rc == 0)
		rc = git_patch_to_buf(&text, patch);
	git_patch_free(patch);
	const char *body = rc == 0 ? strstr(text.ptr, binary ? BINARY_MARK : "@@ -") : NULL;
	if (body)
		buffer_append(out, body, text.size - (size_t)(body - text.ptr));
	git_buf_dispose(&text);
	return body ? 0 : -1;
}

/* Writes the diff of two versions that are both files or both links, or of which one is absent. */
static int put_diff(struct buffer *out, const char *path, const struct file_version *before,
                    const struct file_version *after)
{
	const struct buffer *old = &before->bytes, *new = &after->bytes;
	bool same =
		old->size == new->size &&memcmp(buffer_text(old), buffer_text(new), old->size) == 0;
	if (same && before->mode == after->mode)
		return 0;
	put_header(out, path, before->mode, after->mode);
	if (same)
		return before->mode && after->mode ? 0 : put_index(out, before, after);
	if (put_index(out, before, after) < 0)
		return -1;
	bool binary = is_binary(old) || is_binary(new);
	if (!binary) {
		put_side(out, "---", "a/", before->mode ? path : NULL);
		put_side(out, "+++", "b/", after->mode ? path : NULL);
	}
	return put_body(out, old, new, binary);
}

static int put_change(struct buffer *out, const char *path, const struct file_version *before,
                      const struct file_version *after)
{
	if (before->mode && after->mode && S_ISLNK(before->mode) != S_ISLNK(after->mode))
		return put_diff(out, path, before, &absent) ?: put_diff(out, path, &absent, after);
	return put_diff(out, path, before, after);
}

static int receive(struct buffer *out)
{
	return frame_receive(STDIN_FILENO, PATCH_FILE_MAX, out, NULL);
}

static int serve_file(void)
{
	AUTO_BUFFER struct buffer head = { 0 }, path = { 0 }, old = { 0 }, new = { 0 }, out = { 0 };
	if (receive(&head) < 0 || head.size != sizeof(struct patch_modes) || receive(&path) < 0 ||
	    receive(&old) < 0 || receive(&new) < 0)
		return -1;
	const struct patch_modes *modes = BUFFER_ITEMS(&head, struct patch_modes);
	struct file_version before = { git_mode(modes->before), old };
	struct file_version after = { git_mode(modes->after), new };
	confine_cpu_time(PATCH_SECONDS_MAX);
	if (put_change(&out, buffer_text(&path), &before, &after) < 0 || out.failed)
		return -1;
	return frame_send(STDOUT_FILENO, out.data, out.size, NULL);
}

int main(void)
{
	if (git_libgit2_init() < 0)
		return 1;
	confine_and_report_ready(PATCH_MEMORY_MAX);
	while (serve_file() == 0)
		continue;
	_exit(0);
}
