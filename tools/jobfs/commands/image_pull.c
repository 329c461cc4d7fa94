/* image_pull.c - `jobfs image pull`: has skopeo copy an image into a temporary OCI layout, with the
 * caller's rights and logins, and imports that. */
#include "tools/jobfs/commands/internal.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/text.h"
#include "tools/jobfs/client/request.h"

#define SKOPEO "skopeo"
#define REGISTRY_TRANSPORT "docker://"

enum {
	REASON_BYTES_MAX = 4096
};

/* The prefixes of skopeo's sources. A reference without one is in a registry. */
static const struct skopeo_transport {
	const char *prefix;
	bool names_image; /* What follows the prefix is an image's name, and not a path. */
} transports[] = {
	{ REGISTRY_TRANSPORT, true },
	{ "docker-daemon:", true },
	{ "containers-storage:", true },
	{ "docker-archive:" },
	{ "oci-archive:" },
	{ "oci:" },
	{ "dir:" },
};

/* A temporary directory. A process of its own removes it once every holder of `lease` has closed
 * that or died, so that it goes even if we are killed. */
struct download_dir {
	char *path;
	int lease;
	pid_t remover;
};

static _Noreturn void remove_when_released(const char *path, int lease)
{
	setsid();
	if (dup2(lease, STDIN_FILENO) < 0 || close_range(STDOUT_FILENO, ~0U, 0) < 0 ||
	    read(STDIN_FILENO, &(char){ 0 }, 1) < 0)
		_exit(1);
	_exit(io_remove_tree(path, NULL) < 0);
}

static int download_dir_create(struct download_dir *dir, struct error *err)
{
	AUTO_BUFFER struct buffer path = { 0 };
	if (!buffer_printf(&path, "%s/jobfs-pull-XXXXXX", image_temporary_dir()))
		return error_oom(err);
	if (strchr(path.data, ':'))
		return error_msg(err, EINVAL,
		                 SKOPEO " can't use a $TMPDIR with a colon: set another");
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	AUTO_CLOSE int read_end = ends[0];
	dir->lease = ends[1];
	if (!mkdtemp(path.data))
		return error_set(err, errno,
		                 "make a directory in '%.300s' (set $TMPDIR for another)",
		                 image_temporary_dir());
	dir->path = buffer_take(&path);
	dir->remover = fork();
	if (dir->remover == 0)
		remove_when_released(dir->path, read_end);
	return dir->remover < 0 ? error_set(err, errno, "start a process") : 0;
}

static void download_dir_remove(struct download_dir *dir)
{
	close_fd(&dir->lease);
	if (dir->remover > 0)
		waitpid(dir->remover, NULL, 0);
	else if (dir->path)
		rmdir(dir->path);
	free(dir->path);
}

/* As with Docker, a registry on this machine needs no certificate. */
static bool is_on_loopback(const char *source)
{
	if (!text_starts(source, REGISTRY_TRANSPORT))
		return false;
	const char *registry = source + strlen(REGISTRY_TRANSPORT);
	if (!strchr(registry, '/')) /* It is an image's name and tag. */
		return false;
	AUTO_FREE char *host = strndup(registry, strcspn(registry, ":/"));
	struct in_addr address;
	if (host && inet_pton(AF_INET, host, &address) == 1)
		return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return (host && strcmp(host, "localhost") == 0) || text_starts(registry, "[::1]");
}

/* skopeo shows its progress on stdout, and its errors on stderr. */
static _Noreturn void exec_skopeo(const char *const *argv, const struct download_dir *dir, int log)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || fcntl(dir->lease, F_SETFD, 0) < 0 ||
	    dup2(STDERR_FILENO, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
		_exit(1);
	execvp(SKOPEO, (char *const *)argv);
	if (errno == ENOENT)
		(void)fputs(SKOPEO " isn't installed: install it, or use 'jobfs image import'",
		            stderr);
	else
		perror("start " SKOPEO);
	_exit(1);
}

/* Takes the reason from the log's last line, which skopeo writes as: level=fatal msg="REASON". */
static int explain_failure(int log, struct error *err)
{
	char tail[REASON_BYTES_MAX + 1] = "";
	off_t size = lseek(log, 0, SEEK_END);
	ssize_t got = pread(log, tail, REASON_BYTES_MAX, MAX(size - REASON_BYTES_MAX, 0));
	if (got <= 0)
		return error_msg(err, EIO, SKOPEO " failed, and gave no reason");
	if (tail[got - 1] == '\n')
		tail[got - 1] = '\0';
	const char *newline = strrchr(tail, '\n'), *line = newline ? newline + 1 : tail;
	const char *quoted = strstr(line, "msg=\"");
	AUTO_JSON json_t *reason =
		quoted ? json_loads(strchr(quoted, '"'), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK,
	                            NULL)
		       : NULL;
	return error_msg(err, EIO, "%s", json_string_value(reason) ?: line);
}

static int download(const char *source, const char *layout, const struct download_dir *dir,
                    bool is_quiet, struct error *err)
{
	AUTO_BUFFER struct buffer target = { 0 };
	if (!buffer_printf(&target, "oci:%s", layout))
		return error_oom(err);
	/* The last option is left out unless needed, so that registries.conf still applies. */
	const char *argv[] = {
		SKOPEO,
		"--tmpdir",
		dir->path,
		"copy",
		source,
		target.data,
		"--remove-signatures",
		"--dest-oci-accept-uncompressed-layers",
		is_quiet ? "--quiet=true" : "--quiet=false",
		is_on_loopback(source) ? "--src-tls-verify=false" : NULL,
		NULL,
	};
	AUTO_CLOSE int log = memfd_create(SKOPEO, MFD_CLOEXEC);
	pid_t pid = log < 0 ? -1 : fork();
	if (pid == 0)
		exec_skopeo(argv, dir, log);
	int status = 0;
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return error_set(err, errno, "start " SKOPEO);
	return status == 0 ? 0 : explain_failure(log, err);
}

static const struct skopeo_transport *find_transport(const char *reference)
{
	for (size_t i = 0; i < ARRAY_SIZE(transports); i++)
		if (text_starts(reference, transports[i].prefix))
			return &transports[i];
	return NULL;
}

/* Returns NULL for a path. */
static const char *default_name(const char *reference)
{
	const struct skopeo_transport *transport = find_transport(reference);
	if (transport && !transport->names_image)
		return NULL;
	return reference + (transport ? strlen(transport->prefix) : 0);
}

/* Finds a bad name, or a store that can't be used, before anything is downloaded. */
static int check_destination(const struct invocation *call, const char *name, struct error *err)
{
	int rc =
		request_make(call->store, image_request(call, "show_image", name), NULL, NULL, err);
	return rc == -ENOENT ? 0 : rc;
}

int image_pull(const struct invocation *call, const char *reference, const char *name,
               json_t **out_image, struct error *err)
{
	name = name ?: default_name(reference);
	if (!name)
		return error_msg(err, EINVAL,
		                 "'%.300s' needs a name: use 'jobfs image pull REF NAME'",
		                 reference);
	CLEANUP(download_dir_remove) struct download_dir dir = { .lease = -1 };
	int rc = check_destination(call, name, err) ?: download_dir_create(&dir, err);
	if (rc < 0)
		return rc;
	AUTO_BUFFER struct buffer source = { 0 }, layout = { 0 };
	if (!buffer_printf(&source, "%s%s", find_transport(reference) ? "" : REGISTRY_TRANSPORT,
	                   reference) ||
	    !buffer_printf(&layout, "%s/layout", dir.path))
		return error_oom(err);
	rc = download(source.data, layout.data, &dir, call->quiet || !isatty(STDERR_FILENO), err);
	if (rc < 0)
		return error_wrap(err, rc, "can't pull '%.300s'", reference);
	return image_import_file(call, layout.data, reference, name, out_image, err);
}
