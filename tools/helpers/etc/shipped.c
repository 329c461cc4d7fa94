/* MD5() needs none of the providers and settings that OpenSSL's newer calls load. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "tools/helpers/etc/shipped.h"

#include <fcntl.h>
#include <limits.h>
#include <openssl/md5.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "runner/sandbox/setup/etc_copy.h"

#define UCF_PATH "/var/lib/ucf"

enum {
	MD5_DIGITS = 32
};

/* Each of these takes a line without its newline, and returns false to end the reading. */
typedef bool line_reader(struct shipped *shipped, const char *line, size_t size);

/* What can't be added for lack of memory is not shown. */
static void add(struct shipped *shipped, const char *key, size_t size)
{
	json_object_setn_new_nocheck(shipped->names, key, size, json_null());
}

static size_t bucket_of(const char *sum)
{
	return (size_t)((uint8_t)sum[0] * 61 + (uint8_t)sum[1]) % SUM_BUCKETS;
}

static void add_sum(struct shipped *shipped, const char *sum)
{
	buffer_append(&shipped->sums[bucket_of(sum)], sum, MD5_DIGITS);
}

/* A line of the field Conffiles is " PATH MD5", and perhaps " obsolete". */
static bool read_status_line(struct shipped *shipped, const char *line, size_t size)
{
	if (!text_starts(line, " /etc/"))
		return true;
	for (const char *space = line; (space = strchr(space + 1, ' '));)
		if (strspn(space + 1, "0123456789abcdef") == MD5_DIGITS)
			add_sum(shipped, space + 1);
	return true;
}

/* A list is sorted but for its links, so the long part after /etc is not read. */
static bool read_list_line(struct shipped *shipped, const char *line, size_t size)
{
	if (text_starts(line, "/etc/"))
		add(shipped, line, size);
	return !text_starts(line, "/usr/");
}

static bool read_md5sums_line(struct shipped *shipped, const char *line, size_t size)
{
	if (size > MD5_DIGITS)
		add_sum(shipped, line);
	return true;
}

/* A line of ucf's registry is "PACKAGE PATH". What a package generates may hold the answers to its
 * debconf questions, so only the files of one that asks none are noted, as " PATH". */
static bool read_ucf_registry_line(struct shipped *shipped, const char *line, size_t size)
{
	const char *path = strstr(line, " /etc/");
	if (path && !json_object_getn(shipped->names, line, strcspn(line, ": \t")))
		add(shipped, path, strlen(path));
	return true;
}

/* A line of ucf's hashfile is "MD5  PATH". */
static bool read_ucf_hash_line(struct shipped *shipped, const char *line, size_t size)
{
	if (size > MD5_DIGITS && json_object_get(shipped->names, line + MD5_DIGITS + 1))
		add_sum(shipped, line);
	return true;
}

/* Reads a page at first, which is all that most lists need. A line that doesn't fit in `text` is
 * read as several. */
static int read_lines(int directory, const char *path, struct shipped *shipped,
                      line_reader *read_line)
{
	static char text[64 * KIB];
	AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	for (size_t kept = 0, room = 4 * KIB;; room = sizeof(text) - kept) {
		ssize_t size = read(fd, text + kept, room);
		if (size <= 0)
			return size < 0 ? -errno : 0;
		char *line = text, *end = text + kept + size;
		for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line)));
		     line = stop + 1) {
			*stop = '\0';
			if (!read_line(shipped, line, (size_t)(stop - line)))
				return 0;
		}
		kept = (size_t)(end - line) % sizeof(text);
		memmove(text, line, kept);
	}
}

/* Only a package that has a script to put files in /etc, or files there, needs its sums read. A
 * file that dpkg has just removed is skipped: its status will change, and the copy be made again.
 */
static void read_info_file(int info, const char *name, struct shipped *shipped)
{
	const char *suffix = strrchr(name, '.') ?: name;
	int stem = (int)(suffix - name);
	char other[NAME_MAX + 16];
	bool needs_sums = strcmp(suffix, ".postinst") == 0;
	if (strcmp(suffix, ".templates") == 0) /* its debconf questions */
		add(shipped, name, MIN(strcspn(name, ":"), (size_t)stem));
	if (strcmp(suffix, ".list") == 0) {
		size_t count = json_object_size(shipped->names);
		read_lines(info, name, shipped, read_list_line);
		(void)snprintf(other, sizeof(other), "%.*s.postinst", stem, name);
		needs_sums = json_object_size(shipped->names) > count &&
		             faccessat(info, other, F_OK, 0) < 0;
	}
	if (!needs_sums)
		return;
	(void)snprintf(other, sizeof(other), "%.*s.md5sums", stem, name);
	read_lines(info, other, shipped, read_md5sums_line);
}

int shipped_read(struct shipped *shipped, struct error *err)
{
	shipped->names = json_object();
	if (!shipped->names)
		return error_oom(err);
	int rc = read_lines(AT_FDCWD, DPKG_PATH "/status", shipped, read_status_line);
	if (rc < 0)
		return error_set(err, -rc, "read " DPKG_PATH "/status");
	DIR *info = opendir(DPKG_PATH "/info");
	if (!info)
		return error_set(err, errno, "list " DPKG_PATH "/info");
	for (const struct dirent *item; (item = readdir(info));)
		read_info_file(dirfd(info), item->d_name, shipped);
	closedir(info);
	read_lines(AT_FDCWD, UCF_PATH "/registry", shipped, read_ucf_registry_line);
	read_lines(AT_FDCWD, UCF_PATH "/hashfile", shipped, read_ucf_hash_line);
	return 0;
}

bool shipped_has_path(const struct shipped *shipped, const char *path)
{
	return json_object_get(shipped->names, path) != NULL;
}

bool shipped_has_content(const struct shipped *shipped, const struct buffer *content)
{
	unsigned char digest[MD5_DIGEST_LENGTH];
	MD5((const unsigned char *)buffer_text(content), content->size, digest);
	AUTO_BUFFER struct buffer hex = { 0 };
	text_hex(&hex, digest, sizeof(digest));
	if (hex.failed)
		return false;
	const struct buffer *bucket = &shipped->sums[bucket_of(hex.data)];
	return memmem(buffer_text(bucket), bucket->size, hex.data, MD5_DIGITS) != NULL;
}
