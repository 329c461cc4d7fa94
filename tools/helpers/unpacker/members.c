#include "tools/helpers/unpacker/members.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/units.h"
#include "tools/helpers/unpacker/tar.h"

enum {
	LINKS_MAX = 8,
	MEMBER_NAME_MAX = 512, /* a blob's name has at most 141 bytes */
};

struct tar_member {
	char *name;
	char *target; /* of a link, as a name from the top; or NULL */
	struct file_range range;
};

/* The state of libarchive's callbacks, which skip the members' content. */
struct header_scan {
	const struct file_range *tar;
	uint64_t position;
	char block[4096];
};

static la_ssize_t read_block(struct archive *archive, void *context, const void **out_bytes)
{
	struct header_scan *scan = context;
	size_t size = MIN(scan->tar->size - scan->position, sizeof(scan->block));
	struct error err;
	if (file_range_read(scan->tar, scan->position, scan->block, size, &err) < 0) {
		archive_set_error(archive, err.code, "%s", err.text);
		return ARCHIVE_FATAL;
	}
	scan->position += size;
	*out_bytes = scan->block;
	return (la_ssize_t)size;
}

static la_int64_t skip_bytes(struct archive *archive, void *context, la_int64_t request)
{
	struct header_scan *scan = context;
	uint64_t size = MIN(scan->tar->size - scan->position, (uint64_t)request);
	scan->position += size;
	return (la_int64_t)size;
}

/* Sets `out` to the name from the top that a link leads to. */
static bool resolve_link(struct archive_entry *entry, const char *name, struct buffer *out)
{
	const char *symlink = archive_entry_symlink(entry);
	if (!symlink || *symlink == '/')
		return tar_clean_path(out, symlink ?: archive_entry_hardlink(entry));
	AUTO_BUFFER struct buffer joined = { 0 };
	return buffer_printf(&joined, "%s/../%s", name, symlink) &&
	       tar_clean_path(out, joined.data);
}

static int add_member(struct image_members *members, struct archive_entry *entry,
                      struct file_range range, struct error *err)
{
	bool is_link = archive_entry_hardlink(entry) || archive_entry_symlink(entry);
	if (!is_link && archive_entry_filetype(entry) != AE_IFREG)
		return 0;
	AUTO_BUFFER struct buffer name = { 0 };
	AUTO_BUFFER struct buffer target = { 0 };
	if (!tar_clean_path(&name, archive_entry_pathname(entry) ?: "") ||
	    (is_link && !resolve_link(entry, name.data, &target)) ||
	    !buffer_reserve(&members->index, sizeof(struct tar_member)))
		return error_oom(err);
	if (name.size > MEMBER_NAME_MAX || target.size > MEMBER_NAME_MAX)
		return 0;
	if (archive_entry_sparse_count(entry) > 0)
		return 0; /* Its bytes are no single range. */
	struct tar_member member = { TAKE(name.data), TAKE(target.data), range };
	buffer_append(&members->index, &member, sizeof(member));
	return 0;
}

static int scan_headers(struct image_members *members, struct archive *archive,
                        const struct file_range *tar, struct error *err)
{
	struct header_scan scan = { .tar = tar };
	int status = archive_read_open2(archive, &scan, NULL, read_block, skip_bytes, NULL);
	for (int count = 0; status == ARCHIVE_OK || status == ARCHIVE_WARN; count++) {
		struct archive_entry *entry;
		status = archive_read_next_header(archive, &entry);
		if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
			break;
		members->is_cut = count == MEMBERS_MAX;
		if (members->is_cut)
			return 0;
		struct file_range range = {
			.fd = tar->fd,
			.offset = tar->offset + (uint64_t)archive_filter_bytes(archive, 0),
			.size = (uint64_t)archive_entry_size(entry),
		};
		int rc = add_member(members, entry, range, err);
		if (rc < 0)
			return rc;
	}
	if (status == ARCHIVE_EOF)
		return 0;
	return error_msg(err, EINVAL, "it is damaged (%.200s)" FETCH_AGAIN,
	                 archive_error_string(archive) ?: "a bad header");
}

/* Of two members with one name, the later comes first, as it is the one that tar would leave. */
static int compare_members(const void *a, const void *b)
{
	const struct tar_member *x = a, *y = b;
	return strcmp(x->name, y->name) ?: (x->range.offset < y->range.offset ? 1 : -1);
}

int members_index(struct image_members *members, const struct file_range *tar, struct error *err)
{
	struct archive *archive = archive_read_new();
	if (!archive)
		return error_oom(err);
	archive_read_support_format_tar(archive);
	int rc = scan_headers(members, archive, tar, err);
	archive_read_free(archive);
	BUFFER_SORT(&members->index, struct tar_member, compare_members);
	return rc;
}

static int missing(const char *name, struct error *err)
{
	return error_msg(err, ENOENT, "it has no file '%.200s'" FETCH_AGAIN, name);
}

static int find_in_tar(const struct image_members *members, const char *name,
                       struct file_range *out_range, struct error *err)
{
	const struct tar_member *all = BUFFER_ITEMS(&members->index, struct tar_member);
	size_t count = BUFFER_COUNT(&members->index, struct tar_member);
	const char *wanted = name;
	for (int links = 0; links <= LINKS_MAX; links++) {
		size_t found = LOWER_BOUND(at, count, strcmp(all[at].name, wanted) < 0);
		if (found == count || strcmp(all[found].name, wanted) != 0)
			break;
		wanted = all[found].target;
		if (!wanted) {
			*out_range = all[found].range;
			return 0;
		}
	}
	return missing(name, err);
}

static int find_in_directory(struct image_members *members, const char *name,
                             struct file_range *out_range, struct error *err)
{
	struct stat status;
	if (fstatat(members->directory, name, &status, 0) == 0 && !S_ISREG(status.st_mode))
		return missing(name, err);
	AUTO_CLOSE int fd =
		openat(members->directory, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return missing(name, err);
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(err, errno, "open '%.200s'", name);
	if (!buffer_append(&members->opened, &fd, sizeof(fd)))
		return error_oom(err);
	*out_range = (struct file_range){ take_fd(&fd), 0, (uint64_t)status.st_size };
	return 0;
}

bool members_has(const struct image_members *members, const char *name)
{
	if (members->directory < 0)
		return find_in_tar(members, name, &(struct file_range){ 0 }, NULL) == 0;
	struct stat status;
	return fstatat(members->directory, name, &status, 0) == 0 && S_ISREG(status.st_mode);
}

int members_find(struct image_members *members, const char *name, struct file_range *out_range,
                 struct error *err)
{
	AUTO_BUFFER struct buffer clean = { 0 };
	if (!tar_clean_path(&clean, name))
		return error_oom(err);
	return members->directory < 0 ? find_in_tar(members, clean.data, out_range, err)
	                              : find_in_directory(members, clean.data, out_range, err);
}

int members_read(struct image_members *members, const char *name, uint64_t limit,
                 struct buffer *out, struct error *err)
{
	struct file_range range;
	int rc = members_find(members, name, &range, err);
	if (rc < 0)
		return rc;
	AUTO_CLOSE int opened = members->directory < 0 ? -1 : range.fd;
	if (opened >= 0)
		members->opened.size -= sizeof(opened);
	if (range.size > limit)
		return error_msg(err, EFBIG,
		                 "'%.200s' is larger than %s, the limit for such a file", name,
		                 size_format(limit).text);
	buffer_free(out);
	if (!buffer_reserve(out, range.size))
		return error_oom(err);
	out->size = range.size;
	out->data[out->size] = '\0';
	return file_range_read(&range, 0, out->data, out->size, err);
}

void members_close(struct image_members *members)
{
	BUFFER_EACH (int, fd, &members->opened)
		close(*fd);
	BUFFER_EACH (struct tar_member, member, &members->index) {
		free(member->name);
		free(member->target);
	}
	buffer_free(&members->opened);
	buffer_free(&members->index);
}
