#include "tools/helpers/etc/shipped.h"

#include <fcntl.h>
#include <limits.h>
#include <openssl/evp.h>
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
typedef bool line_reader(json_t *shipped, const char *line, size_t size);

/* The set has MD5 sums, paths, and the names of the packages that ask debconf questions. What can't
 * be added for lack of memory is not shown. */
static void add(json_t *shipped, const char *key, size_t size)
{
	json_object_setn_new_nocheck(shipped, key, size, json_null());
}

/* A line of the field Conffiles is " PATH MD5", and perhaps " obsolete". */
static bool read_status_line(json_t *shipped, const char *line, size_t size)
{
	if (!text_starts(line, " /etc/"))
		return true;
	for (const char *space = line; (space = strchr(space + 1, ' '));)
		if (strspn(space + 1, "0123456789abcdef") == MD5_DIGITS)
			add(shipped, space + 1, MD5_DIGITS);
	return true;
}

/* A list is sorted but for its links, so the long part after /etc is not read. */
static bool read_list_line(json_t *shipped, const char *line, size_t size)
{
	if (text_starts(line, "/etc/"))
		add(shipped, line, size);
	return !text_starts(line, "/usr/");
}

static bool read_md5sums_line(json_t *shipped, const char *line, size_t size)
{
	if (size > MD5_DIGITS)
		add(shipped, line, MD5_DIGITS);
	return true;
}

/* A line of ucf's registry is "PACKAGE PATH". What a package generates may hold the answers to its
 * debconf questions, so only the files of one that asks none are noted, as " PATH". */
static bool read_ucf_registry_line(json_t *shipped, const char *line, size_t size)
{
	const char *path = strstr(line, " /etc/");
	if (path && !json_object_getn(shipped, line, strcspn(line, ": \t")))
		add(shipped, path, strlen(path));
	return true;
}

/* A line of ucf's hashfile is "MD5  PATH". */
static bool read_ucf_hash_line(json_t *shipped, const char *line, size_t size)
{
	if (size > MD5_DIGITS && json_object_get(shipped, line + MD5_DIGITS + 1))
		add(shipped, line, MD5_DIGITS);
	return true;
}

static int read_lines(int directory, const char *path, json_t *shipped, line_reader *read_line)
{
	AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
	AUTO_FCLOSE FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	if (!file)
		return -errno;
	take_fd(&fd);
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	for (ssize_t size; (size = getline(&line, &capacity, file)) > 0;) {
		size -= line[size - 1] == '\n';
		line[size] = '\0';
		if (!read_line(shipped, line, (size_t)size))
			break;
	}
	return 0;
}

/* Only a package that has files in /etc, or a script to put some there, needs its sums read. A file
 * that dpkg has just removed is skipped: its status will change, and the copy be made again. */
static void read_package(int info, const char *list, int name_size, json_t *shipped)
{
	char script[NAME_MAX + 16], sums[NAME_MAX + 16];
	(void)snprintf(script, sizeof(script), "%.*s.postinst", name_size, list);
	(void)snprintf(sums, sizeof(sums), "%.*s.md5sums", name_size, list);
	size_t count = json_object_size(shipped);
	read_lines(info, list, shipped, read_list_line);
	if (json_object_size(shipped) > count || faccessat(info, script, F_OK, 0) == 0)
		read_lines(info, sums, shipped, read_md5sums_line);
}

int shipped_read(json_t **out_shipped, struct error *err)
{
	AUTO_JSON json_t *shipped = json_object();
	if (!shipped)
		return error_oom(err);
	int rc = read_lines(AT_FDCWD, DPKG_PATH "/status", shipped, read_status_line);
	if (rc < 0)
		return error_set(err, -rc, "read " DPKG_PATH "/status");
	DIR *info = opendir(DPKG_PATH "/info");
	if (!info)
		return error_set(err, errno, "list " DPKG_PATH "/info");
	for (const struct dirent *item; (item = readdir(info));) {
		const char *suffix = strrchr(item->d_name, '.');
		if (suffix && strcmp(suffix, ".list") == 0)
			read_package(dirfd(info), item->d_name, (int)(suffix - item->d_name),
			             shipped);
		else if (suffix && strcmp(suffix, ".templates") == 0) /* its debconf questions */
			add(shipped, item->d_name,
			    MIN(strcspn(item->d_name, ":"), (size_t)(suffix - item->d_name)));
	}
	closedir(info);
	read_lines(AT_FDCWD, UCF_PATH "/registry", shipped, read_ucf_registry_line);
	read_lines(AT_FDCWD, UCF_PATH "/hashfile", shipped, read_ucf_hash_line);
	*out_shipped = TAKE(shipped);
	return 0;
}

bool shipped_has_path(const json_t *shipped, const char *path)
{
	return json_object_get(shipped, path) != NULL;
}

/* "-fips" gives MD5 also on a host whose OpenSSL prefers its FIPS provider. */
bool shipped_has_content(const json_t *shipped, const struct buffer *content)
{
	unsigned char digest[EVP_MAX_MD_SIZE];
	AUTO_BUFFER struct buffer hex = { 0 };
	return EVP_Q_digest(NULL, "MD5", "-fips", buffer_text(content), content->size, digest,
	                    NULL) &&
	       json_object_get(shipped, text_hex(&hex, digest, MD5_DIGITS / 2));
}
