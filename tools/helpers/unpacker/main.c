/* jobfs-unpacker - reads and writes images for the client, and reads a template's root for the
 * daemon, which opens no such path itself. See runner/image/unpacker_protocol.h. */
#include <fcntl.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/wire.h"
#include "tools/helpers/confine.h"
#include "tools/helpers/unpacker/export.h"
#include "tools/helpers/unpacker/import.h"

#define MEMORY_BYTES (512 * MIB) /* xz -9 needs 65 MiB, and zstd --long 128 */

static int confine_unpacker(struct error *err)
{
	return confine_to_parent_lifetime(MEMORY_BYTES, err);
}

static int send_outcome(struct wire *parent, int rc, const struct error *err)
{
	json_t *reply = rc < 0 ? json_pack("{s:o}", "error", wire_from_error(err)) : json_object();
	return wire_send(parent, reply, NULL, NULL) ?: rc;
}

static int serve_import(const json_t *request, int source_fd, int stream)
{
	AUTO_FREE char *tmpdir = wire_to_bytes(json_object_get(request, "tmpdir"));
	struct import_source source = {
		.fd = source_fd,
		.ref = json_get_text(request, "ref"),
		.tmpdir = tmpdir ?: P_tmpdir,
		.confine = confine_unpacker,
	};
	struct image_sender sender = { .writer = { stream, -1 } };
	struct error err;
	return sender_finish(&sender, import_send(&sender, &source, &err), &err);
}

static int serve_export(struct wire *parent, const json_t *request, int stream, int archive)
{
	AUTO_FREE char *tmpdir = wire_to_bytes(json_object_get(request, "tmpdir"));
	AUTO_SPOOL struct spool_file spool = spool_open(tmpdir ?: P_tmpdir);
	const char *name = json_get_text(request, "export");
	struct error err;
	int rc = confine_unpacker(&err) ?: export_archive(stream, archive, name, &spool, &err);
	return send_outcome(parent, rc, &err);
}

struct tarball_version {
	char text[sizeof(struct oci_digest) + 4 * sizeof("-0123456789abcdef")];
};

/* The version has the ctime, since `cp -p` and the like set the mtime. */
static struct tarball_version version_of(const char *path, const struct stat *status)
{
	struct tarball_version version;
	(void)snprintf(version.text, sizeof(version.text), "%s-%jx-%jx-%jx.%x",
	               oci_digest_of(NULL, path, strlen(path)).text, (uintmax_t)status->st_ino,
	               (uintmax_t)status->st_size, (uintmax_t)status->st_ctim.tv_sec,
	               (unsigned)status->st_ctim.tv_nsec);
	return version;
}

static int offer_tarball(struct wire *parent, const char *path, int fd, const struct stat *status)
{
	struct tarball_version version = version_of(path, status);
	AUTO_JSON json_t *request = NULL;
	CLEANUP(wire_fds_close) struct wire_fds fds = { 0 };
	int rc = wire_send(parent, json_pack("{s:s}", "version", version.text), NULL, NULL)
	                 ?: wire_receive(parent, NEVER, &request, &fds, NULL);
	if (rc < 0 || fds.count != 1)
		return rc;

	struct image_sender sender = { .writer = { fds.fd[0], -1 } };
	struct file_range tarball = { fd, 0, (uint64_t)status->st_size };
	struct error err;
	rc = confine_unpacker(&err) ?: import_send_template(&sender, &tarball, &err);
	struct stat now;
	if (confine_fstat(fd, &now) == 0 && strcmp(version_of(path, &now).text, version.text) != 0)
		rc = error_msg(&err, ESTALE, "it changed while it was read: try again");
	return sender_finish(&sender, rc, &err);
}

static int serve_template(struct wire *parent, const json_t *request)
{
	AUTO_FREE char *path = wire_to_bytes(json_object_get(request, "template"));
	struct error err;
	if (!path)
		return send_outcome(parent, error_oom(&err), &err);
	AUTO_FREE char *real = realpath(path, NULL);
	struct stat status;
	if (!real || stat(real, &status) < 0)
		return send_outcome(parent, error_set(&err, errno, "can't use '%s'", path), &err);
	if (S_ISDIR(status.st_mode))
		return wire_send(parent, json_pack("{s:o}", "directory", wire_from_bytes(real)),
		                 NULL, NULL);
	if (!S_ISREG(status.st_mode)) {
		int rc = error_msg(&err, EINVAL, "'%s' is neither a directory nor a tarball", path);
		return send_outcome(parent, rc, &err);
	}
	AUTO_CLOSE int fd = open(real, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return send_outcome(parent, error_set(&err, errno, "can't use '%s'", path), &err);
	return offer_tarball(parent, path, fd, &status);
}

static int serve(struct wire *parent, const json_t *request, const struct wire_fds *fds)
{
	if (json_object_get(request, "template"))
		return serve_template(parent, request);
	if (json_get_flag(request, "import") && fds->count == 2)
		return serve_import(request, fds->fd[0], fds->fd[1]);
	if (json_get_text(request, "export") && fds->count == 2)
		return serve_export(parent, request, fds->fd[0], fds->fd[1]);
	return -EPROTO;
}

int main(void)
{
	struct stat socket;
	if (fstat(STDIN_FILENO, &socket) < 0 || !S_ISSOCK(socket.st_mode)) {
		(void)fputs(UNPACKER_PROGRAM ": only jobfs starts this; see 'jobfs --help'\n",
		            stderr);
		return 2;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	(void)signal(SIGPIPE, SIG_IGN);
	(void)signal(SIGXFSZ, SIG_IGN);
	OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);

	struct wire parent = { .fd = STDIN_FILENO, .accepts_fds = true };
	json_t *request = NULL;
	struct wire_fds fds = { 0 };
	int rc =
		wire_receive(&parent, NEVER, &request, &fds, NULL) ?: serve(&parent, request, &fds);
	_exit(rc < 0);
}
