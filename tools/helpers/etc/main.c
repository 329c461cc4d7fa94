/* main.c - jobfs-etc: copies what jobs may see of /etc to etc/ in the working directory.
 *
 * It has the rights of that directory's owner, and prints the reason for a failure (etc_copy.h).
 * Of what everyone may read, it copies:
 *
 * 1. a file whose bytes a package shipped, and a directory that a package has;
 * 2. the paths of etc_paths.h, but for what is_listed() rules out;
 * 3. a link in one of these directories that leads to any of these, or to the distribution's part
 * of /usr.
 *
 * It adds the links to a job's CA (ca_files.h).
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/path.h"
#include "fs/base/wire.h"
#include "runner/sandbox/common/ca_files.h"
#include "runner/sandbox/common/privileges.h"
#include "runner/sandbox/common/procfs.h"
#include "runner/sandbox/setup/etc_copy.h"
#include "runner/sandbox/setup/etc_paths.h"
#include "tools/helpers/etc/shipped.h"

#define OPENSSL_CNF_PATH "/etc/ssl/openssl.cnf"
#define FILE_BYTES_MAX (16 * MIB) /* a larger file is left out */

enum {
	DEPTH_MAX = 32,
	TEMPLATE_BYTES_MIN = 32, /* a shorter file may equal a package's by chance */
};

static const char *const listed[] = { ETC_LISTED_PATHS, ETC_LISTED_IN_COPY, NULL };

/* A login shell's profile resets PATH. ssh refuses to start if it includes a link to a file whose
 * owner the job can't see. */
static const char *const withheld[] = { "/etc/profile", "/etc/ssh/ssh_config.d", NULL };

/* dpkg and ucf leave a package's version under these names beside a file that was edited. */
static const char *const shipped_suffixes[] = { ".dpkg-dist", ".ucf-dist" };

struct etc_walk {
	struct shipped shipped;
	struct buffer links; /* their paths, as a series of strings */
};

static bool matches(const char *const *patterns, const char *path)
{
	for (; *patterns; patterns++) /* fnmatch() is slow, so the plain part is compared first */
		if (strncmp(*patterns, path, strcspn(*patterns, "*")) == 0 &&
		    fnmatch(*patterns, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
			return true;
	return false;
}

/* Here and below, `path` is the host's, and `path + 1` the copy's. */
static int make_parent(const char *path, struct error *err)
{
	char parent[PATH_MAX];
	(void)snprintf(parent, sizeof(parent), "%.*s", (int)(strrchr(path, '/') - path - 1),
	               path + 1);
	return access(parent, F_OK) == 0 ? 0 : path_make_directories(parent, 0755, err);
}

static int write_file(const char *path, const struct buffer *content, const struct stat *status,
                      struct error *err)
{
	int rc = make_parent(path, err);
	if (rc < 0)
		return rc;
	AUTO_CLOSE int fd = open(path + 1, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
	                         status->st_mode & S_IXOTH ? 0755 : 0644);
	if (fd < 0)
		return errno == EEXIST ? 0 : error_set(err, errno, "copy '%s'", path);
	rc = io_write_all(fd, buffer_text(content), content->size);
	if (rc == 0 && futimens(fd, (struct timespec[]){ status->st_atim, status->st_mtim }) < 0)
		rc = -errno;
	return rc < 0 ? error_set(err, -rc, "copy '%s'", path) : 0;
}

/* The checks and the bytes are of one open file, however its name changes meanwhile. */
static bool read_public_file(const char *path, struct buffer *content, struct stat *status)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	return fd >= 0 && fstat(fd, status) == 0 && S_ISREG(status->st_mode) &&
	       (status->st_mode & S_IROTH) && (uint64_t)status->st_size <= FILE_BYTES_MAX &&
	       io_read_file(AT_FDCWD, fd_path(fd).text, FILE_BYTES_MAX, content, NULL) == 0;
}

static bool contains(const struct buffer *content, const char *text)
{
	return memmem(buffer_text(content), content->size, text, strlen(text)) != NULL;
}

/* Whether a file is shown though no package shipped its bytes. */
static bool is_listed(const char *path, const struct buffer *content)
{
	if (!matches(listed, path) || contains(content, "PRIVATE KEY") ||
	    path_within(path, "/etc/alternatives") || strcmp(path, OPENSSL_CNF_PATH) == 0)
		return false;
	return !path_within(path, "/etc/ssl/certs") || content->size == 0 ||
	       contains(content, "CERTIFICATE-----") ||
	       strcmp(path, "/etc/ssl/certs/java/cacerts") == 0;
}

/* Copies `source` to `path` if a job may see it there. Returns 1 if so. */
static int try_file(const struct etc_walk *state, const char *source, const char *path,
                    struct error *err)
{
	AUTO_BUFFER struct buffer content = { 0 };
	struct stat status;
	if (!read_public_file(source, &content, &status))
		return 0;
	bool may_be_shipped =
		content.size >= TEMPLATE_BYTES_MIN || shipped_has_path(&state->shipped, path);
	if (!is_listed(path, &content) &&
	    !(may_be_shipped && shipped_has_content(&state->shipped, &content)))
		return 0;
	return write_file(path, &content, &status, err) ?: 1;
}

/* An edited openssl.cnf may hold passwords and PINs, and `openssl req` fails without any. */
static int write_plain_openssl_cnf(struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	if (!buffer_printf(&text, "# In place of the host's file, which was edited.\n"
	                          "[req]\n"
	                          "distinguished_name = req_distinguished_name\n"
	                          "x509_extensions = v3_ca\n"
	                          "[req_distinguished_name]\n"
	                          "commonName = Common Name\n"
	                          "[v3_req]\n"
	                          "basicConstraints = CA:FALSE\n"
	                          "[v3_ca]\n"
	                          "subjectKeyIdentifier = hash\n"
	                          "authorityKeyIdentifier = keyid:always,issuer\n"
	                          "basicConstraints = critical,CA:true\n"))
		return error_oom(err);
	return write_file(OPENSSL_CNF_PATH, &text, &(struct stat){ 0 }, err);
}

static int copy_file(const struct etc_walk *state, const char *path, struct error *err)
{
	int rc = try_file(state, path, path, err);
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(shipped_suffixes); i++) {
		char source[PATH_MAX + 16];
		(void)snprintf(source, sizeof(source), "%s%s", path, shipped_suffixes[i]);
		rc = try_file(state, source, path, err);
	}
	if (rc == 0 && strcmp(path, OPENSSL_CNF_PATH) == 0)
		return write_plain_openssl_cnf(err);
	return MIN(rc, 0);
}

static bool is_distributions(const char *path)
{
	static const char *const tops[] = { "/usr", "/bin", "/sbin", "/lib*", NULL };
	return matches(tops, path) && !path_within(path, "/usr/local");
}

/* Whether the directory that has `path`, which is in /etc, is in the copy. */
static bool has_parent(const char *path)
{
	char parent[PATH_MAX];
	(void)snprintf(parent, sizeof(parent), "%.*s", (int)(strrchr(path, '/') - path), path);
	return path_within(parent, "/etc") && access(parent + 1, F_OK) == 0;
}

/* A link's text may name a private place on its way to a public one, so both ends count. */
static bool leads_to_shown(const char *path, const char *content)
{
	AUTO_BUFFER struct buffer named = { 0 };
	char real[PATH_MAX];
	if (!buffer_printf(&named, "%s", path) || !path_resolve_lexically(&named, "..") ||
	    !path_resolve_lexically(&named, content) ||
	    !(is_distributions(named.data) || has_parent(named.data)) || !realpath(path, real))
		return false;
	return path_within(real, "/etc") ? access(real + 1, F_OK) == 0 : is_distributions(real);
}

/* A link is left out with its directory, whose name may be an administrator's. */
static int copy_link(const char *path, struct error *err)
{
	char content[PATH_MAX] = "";
	if (readlink(path, content, sizeof(content) - 1) < 0 ||
	    !(matches(listed, path) || leads_to_shown(path, content)))
		return 0;
	if (symlink(content, path + 1) < 0 && errno != ENOENT)
		return error_set(err, errno, "copy '%s'", path);
	return 0;
}

/* Any other directory is made once something in it is copied. One that is a mount is not read. */
static int enter_directory(const struct etc_walk *state, FTS *walk, FTSENT *item, struct error *err)
{
	const char *path = item->fts_path;
	const mode_t open_to_all = S_IROTH | S_IXOTH;
	bool is_known = item->fts_level == 0 || shipped_has_path(&state->shipped, path) ||
	                matches(listed, path);
	if ((item->fts_statp->st_mode & open_to_all) != open_to_all ||
	    item->fts_level > DEPTH_MAX ||
	    (!is_known && item->fts_statp->st_dev != item->fts_parent->fts_statp->st_dev))
		return fts_set(walk, item, FTS_SKIP);
	return is_known ? path_make_directories(path + 1, 0755, err) : 0;
}

static int visit(struct etc_walk *state, FTS *walk, FTSENT *item, struct error *err)
{
	if (item->fts_pathlen >= PATH_MAX || matches(withheld, item->fts_path))
		return fts_set(walk, item, FTS_SKIP);
	if (item->fts_info == FTS_D)
		return enter_directory(state, walk, item, err);
	if (item->fts_info == FTS_SL && !buffer_add_string(&state->links, item->fts_path))
		return error_oom(err);
	return item->fts_info == FTS_F ? copy_file(state, item->fts_path, err) : 0;
}

/* A link in the copy may lead to the host's own files, which must not be changed. */
static bool is_behind_link(const char *path)
{
	char parent[PATH_MAX];
	for (const char *end = path; (end = strchr(end + 1, '/'));) {
		struct stat status;
		(void)snprintf(parent, sizeof(parent), "%.*s", (int)(end - path - 1), path + 1);
		if (lstat(parent, &status) == 0 && !S_ISDIR(status.st_mode))
			return true;
	}
	return false;
}

/* A store of the host that the link replaces moves aside. One that it lacks gets no link. */
static int add_ca_link(const struct ca_link *link, struct error *err)
{
	if (is_behind_link(link->path) ||
	    (link->host_path && rename(link->path + 1, link->host_path + 1) < 0))
		return 0;
	int rc = make_parent(link->path, err);
	if (rc == 0 && symlink(link->target, link->path + 1) < 0 && errno != EEXIST)
		return error_set(err, errno, "make the link '%s'", link->path);
	return rc;
}

static int add_ca_links(struct error *err)
{
	static const struct ca_link links[] = { CA_LINKS };
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(links); i++)
		rc = add_ca_link(&links[i], err);
	return rc;
}

static int copy_etc(struct etc_walk *state, struct error *err)
{
	FTS *walk = fts_open((char *[]){ "/etc", NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
	                     NULL);
	if (!walk)
		return error_set(err, errno, "list /etc");
	int rc = 0;
	for (FTSENT *item; rc == 0 && (item = fts_read(walk));)
		rc = visit(state, walk, item, err);
	fts_close(walk);
	for (const char *link = NULL; rc == 0 && (link = buffer_next_string(&state->links, link));)
		rc = copy_link(link, err);
	if (rc == 0 && access("etc", F_OK) < 0)
		return error_msg(err, EACCES, "not everyone may list /etc: run 'chmod 755 /etc'");
	return rc;
}

static int take_owners_rights(struct error *err)
{
	struct stat top;
	if (stat(".", &top) < 0)
		return error_set(err, errno, "examine the working directory");
	int rc = privileges_drop(top.st_uid, top.st_gid, err);
	if (rc == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return error_set(err, errno, "watch the parent");
	return rc;
}

int main(void)
{
	struct stat output;
	if (fstat(STDOUT_FILENO, &output) < 0 || !S_ISSOCK(output.st_mode)) {
		(void)fputs(ETC_PROGRAM ": only jobfs-launcher starts this; see 'jobfs --help'\n",
		            stderr);
		return 2;
	}
	struct etc_walk state = { 0 };
	struct error err;
	int rc = take_owners_rights(&err) ?: shipped_read(&state.shipped, &err);
	if (rc == 0)
		rc = copy_etc(&state, &err) ?: add_ca_links(&err);
	if (rc < 0)
		dprintf(STDOUT_FILENO, "%s", err.text);
	_exit(rc < 0);
}
