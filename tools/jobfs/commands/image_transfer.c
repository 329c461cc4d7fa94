/* image_transfer.c - passes an image between a file and the daemon. jobfs-unpacker reads or writes
 * the file with the caller's rights, and shares a pipe with the daemon. */
#include "tools/jobfs/commands/internal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "fs/base/child.h"
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "runner/image/unpacker_protocol.h"
#include "tools/jobfs/client/atomic_file.h"

struct unpacker_run {
	json_t *request;
	int file; /* borrowed: the source or the archive */
	struct child child;
};

static void unpacker_run_free(struct unpacker_run *run)
{
	child_end(&run->child);
	json_decref(run->request);
}

#define AUTO_UNPACKER_RUN CLEANUP(unpacker_run_free)

const char *image_temporary_dir(void)
{
	const char *dir = getenv("TMPDIR");
	return dir && *dir == '/' ? dir : "/var/tmp";
}

json_t *image_request(const struct invocation *call, const char *op, const char *name)
{
	AUTO_JSON json_t *request = invocation_request(call, op, NULL);
	return json_object_set_new(request, "name", wire_from_bytes(name)) < 0 ? NULL
	                                                                       : TAKE(request);
}

/* The daemon's pipe is "stdin" for an import, and "stdout" for an export. */
static int start_unpacker(void *context, int pipes[3], struct error *err)
{
	struct unpacker_run *run = context;
	struct wire_fds fds = { { run->file, pipes[STDIN_FILENO] }, 2 };
	if (pipes[STDIN_FILENO] < 0)
		fds = (struct wire_fds){ { pipes[STDOUT_FILENO], run->file }, 2 };
	return child_start(UNPACKER_PROGRAM, SOCK_STREAM, &run->child, err)
	               ?: wire_send(&(struct wire){ run->child.socket }, TAKE(run->request), &fds,
	                            err);
}

static int make_request(const struct invocation *call, const char *op, const char *name,
                        struct unpacker_run *run, json_t **out_result, struct error *err)
{
	struct reply_handlers handlers = { .streams = start_unpacker, .context = run };
	return request_make_interruptible(call->store, image_request(call, op, name), &handlers,
	                                  out_result, err);
}

int image_import_file(const struct invocation *call, const char *path, const char *title,
                      const char *name, json_t **out_image, struct error *err)
{
	AUTO_CLOSE int source = strcmp(path, "-") == 0
	                                ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
	                                : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (source < 0)
		return error_set(err, errno, "can't import '%.300s'", title);
	if (isatty(source))
		return error_msg(err, EINVAL,
		                 "can't import from a terminal: name a file, or pipe one in");
	AUTO_UNPACKER_RUN struct unpacker_run run = {
		json_pack("{s:b, s:o, s:O*}", "import", true, "tmpdir",
		          wire_from_bytes(image_temporary_dir()), "ref",
		          json_object_get(call->request, "ref")),
		source,
	};
	int rc = make_request(call, "import_image", name, &run, out_image, err);
	return rc < 0 && run.child.pid ? error_wrap(err, rc, "can't import '%.300s'", title) : rc;
}

static int await_unpacker(const struct unpacker_run *run, struct error *err)
{
	CLEANUP(wire_free) struct wire wire = { run->child.socket };
	AUTO_JSON json_t *reply = NULL;
	interrupt_watch(wire.fd);
	int rc = interrupt_check(err) ?: wire_receive(&wire, NEVER, &reply, NULL, err);
	interrupt_watch(-1);
	if (rc == -ECONNRESET)
		return error_msg(err, EIO, UNPACKER_PROGRAM " was killed");
	const json_t *failure = json_object_get(reply, "error");
	return failure ? wire_to_error(failure, err) : rc;
}

static int write_archive(const struct invocation *call, const char *name, int archive,
                         struct error *err)
{
	AUTO_UNPACKER_RUN struct unpacker_run run = {
		json_pack("{s:o, s:o}", "export", wire_from_bytes(name), "tmpdir",
		          wire_from_bytes(image_temporary_dir())),
		archive,
	};
	int rc = make_request(call, "export_image", name, &run, NULL, err);
	/* The daemon's pipe breaks when the unpacker has failed, which then has the reason. */
	if (rc == 0 || (rc == -EPIPE && run.child.pid))
		return await_unpacker(&run, err) ?: rc;
	return rc;
}

int image_export_file(const struct invocation *call, const char *name, const char *path,
                      struct error *err)
{
	if (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
		return error_msg(err, EINVAL,
		                 "can't export to a terminal: name a file, or use a pipe");
	if (strcmp(path, "-") == 0)
		return write_archive(call, name, STDOUT_FILENO, err);
	CLEANUP(atomic_file_discard) struct atomic_file file = ATOMIC_FILE_INIT;
	interrupt_watch(-1);
	int rc =
		atomic_file_create_for(&file, path, err) ?: write_archive(call, name, file.fd, err);
	if (rc == 0)
		rc = atomic_file_commit(&file, basename(path), true, err);
	return rc < 0 ? error_wrap(err, rc, "can't export to '%.300s'", path) : 0;
}
