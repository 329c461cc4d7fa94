/* download.c - sends a sandbox's file. As with any job's bytes, none of it can run on our
 * origin. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "runner/api/e2b/files/files.h"
#include "runner/api/e2b/user.h"
#include "runner/api/http/call.h"

#define BLOCK (256 * KIB)

static ssize_t read_bytes(void *file_reader, void *bytes, size_t size, struct error *err)
{
	return file_reader_read(file_reader, bytes, size, err);
}

static void close_reader(void *file_reader)
{
	file_reader_close(file_reader);
}

/* Returns the status. The file has no ETag, so a request with If-Range gets all of it. */
static int choose_part(struct http_call *call, struct file_reader *file_reader,
                       struct http_range *part, struct error *err)
{
	http_call_set_header(call, "Accept-Ranges", "bytes");
	if (call->is_head)
		return 200;
	int status =
		http_call_header(call, "If-Range") ? 200 : http_call_apply_range(call, part, err);
	if (status < 0)
		return status;
	int rc = file_reader_set_range(file_reader, part->start, part->end, err);
	return rc < 0 ? rc : status;
}

int e2b_download(struct http_call *call, struct error *err)
{
	AUTO_USER_PATH struct e2b_user_path where = { 0 };
	struct file_reader *file_reader = NULL;
	struct http_range part = { 0 };
	int rc = e2b_user_path_resolve(call, http_call_query(call, "path", 0), &where, err)
	                 ?: file_reader_open(&where.sandbox_path, &file_reader, &part.end, err);
	int status = rc ?: choose_part(call, file_reader, &part, err);
	if (status < 0) {
		file_reader_close(file_reader);
		return status;
	}
	http_call_set_filename(call, false, basename(where.sandbox_path.path));
	struct http_body_source source = { file_reader, part.end - part.start, BLOCK, read_bytes,
		                           close_reader };
	return http_call_reply_source(call, (unsigned)status, "application/octet-stream", &source,
	                              err);
}
