/* zip.c - a job's files as a zip. The archiver pushes bytes and a reply pulls them, so the archiver
 * runs on a thread, which a pipe holds to the client's pace. */
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/io.h"
#include "runner/api/http/call.h"
#include "runner/api/rest/internal.h"
#include "runner/api/rest/limiter.h"
#include "runner/job/files/export.h"

#define BLOCK (64 * KIB)

enum {
	INCLUDES_MAX = 100
};

/* Each zip in progress holds a list of its job's files. */
static struct limiter zips = { "zips are being sent", 32, 8, LIST_INITIALIZER(zips.holders) };

struct zip_stream {
	struct http_call *call;
	struct limiter_slot slot;
	locale_t utf8;
	struct export_selection selection;
	int read_end, write_end; /* The pipe. The thread closes the writing end. */
	pthread_t thread;
	bool has_thread;
	atomic_bool is_abandoned;
	int result; /* This and `failure` belong to the thread until it is joined. */
	struct error failure;
};

static void join(struct zip_stream *zip)
{
	if (zip->has_thread)
		pthread_join(zip->thread, NULL);
	zip->has_thread = false;
}

static void zip_close(void *context)
{
	AUTO_FREE struct zip_stream *zip = context;
	zip->is_abandoned = true;
	close_fd(&zip->read_end);
	join(zip);
	close_fd(&zip->write_end);
	export_selection_free(&zip->selection);
	if (zip->utf8)
		freelocale(zip->utf8);
	limiter_release(&zips, &zip->slot);
}

/* Checks that the client is still there. Holes compress so well that the next write, which would
 * show that too, may be long in coming. */
static int check_abandoned(void *zip, const char *step, uint64_t done, uint64_t total,
                           struct error *err)
{
	return ((struct zip_stream *)zip)->is_abandoned
	               ? error_msg(err, EPIPE, "the client has gone")
	               : 0;
}

static int write_to_pipe(void *zip, uint64_t offset, const void *bytes, size_t size,
                         struct error *err)
{
	int rc = io_write_all(((struct zip_stream *)zip)->write_end, bytes, size);
	return rc < 0 ? error_set(err, -rc, "pass the zip on") : 0;
}

static void *run_archiver(void *argument)
{
	struct zip_stream *zip = argument;
	struct export_archive_params params = { export_format_from_name("zip"), .utf8 = zip->utf8,
		                                .write_block = write_to_pipe, .context = zip };
	pthread_setname_np(pthread_self(), "zip");
	uselocale(zip->utf8);
	zip->result = export_archive_write(&zip->selection, &params, &zip->failure);
	close_fd(&zip->write_end);
	return NULL;
}

static int start(struct zip_stream *zip, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	zip->read_end = ends[0];
	zip->write_end = ends[1];
	int code = pthread_create(&zip->thread, NULL, run_archiver, zip);
	zip->has_thread = code == 0;
	return code ? error_set(err, code, "start a thread") : 0;
}

static ssize_t zip_read(void *context, void *bytes, size_t size, struct error *err)
{
	struct zip_stream *zip = context;
	int rc =
		http_call_poll(zip->call, &(struct pollfd){ zip->read_end, POLLIN }, 1, NEVER, err);
	if (rc < 0)
		return rc;
	ssize_t got = TEMP_FAILURE_RETRY(read(zip->read_end, bytes, size));
	if (got != 0)
		return got < 0 ? error_set(err, errno, "read the zip") : got;
	join(zip);
	return zip->result < 0 ? error_msg(err, -zip->result, "%s", zip->failure.text) : 0;
}

/* fnmatch() learns from the thread's locale what a character is. */
static int choose_files(struct zip_stream *zip, struct error *err)
{
	struct http_call *call = zip->call;
	const char *globs[INCLUDES_MAX + 1] = { 0 };
	if (http_call_query(call, "include", INCLUDES_MAX))
		return error_msg(err, EINVAL, "include: may be given %d times", INCLUDES_MAX);
	for (size_t i = 0; i < INCLUDES_MAX; i++)
		globs[i] = http_call_query(call, "include", i);
	zip->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	if (!zip->utf8)
		return error_set(err, errno, "load the locale C.UTF-8");
	locale_t previous = uselocale(zip->utf8);
	int rc = export_selection_init(&zip->selection, call->jobs, &call->job,
	                               (char *const *)globs, false, err);
	uselocale(previous);
	return rc;
}

int rest_zip(struct http_call *call, struct error *err)
{
	struct zip_stream *zip = malloc(sizeof(*zip));
	if (!zip)
		return error_oom(err);
	*zip = (struct zip_stream){ call, .selection = { { check_abandoned, zip } }, .read_end = -1,
		                    .write_end = -1 };
	int rc = limiter_acquire(&zips, &zip->slot, call, err);
	if (rc != 0) {
		free(zip);
		return rc;
	}
	rc = choose_files(zip, err);
	if (rc == 0 && !call->is_head)
		rc = start(zip, err);
	if (rc < 0) {
		zip_close(zip);
		return rc;
	}
	char name[ID_MAX + sizeof(".zip")];
	(void)snprintf(name, sizeof(name), "%s.zip", call->job.name);
	http_call_set_filename(call, false, name);
	return http_call_reply_source(
		call, 200, "application/zip",
		&(struct http_body_source){ zip, HTTP_SIZE_UNKNOWN, BLOCK, zip_read, zip_close },
		err);
}
