/* Reading a file. As from any job, nothing of it runs on our origin. */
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

static void close_outflow(void *file_reader)
{
	file_reader_close(file_reader);
}

/* Gives the status. It has no validator, so a range that depends on one is the whole. */
static int choose_part(struct http_call *call, struct http_range *part, struct error *err)
{
	http_call_set_header(call, "Accept-Ranges", "bytes");
	return call->is_head || http_call_header(call, "If-Range")
	               ? 200
	               : http_call_apply_range(call, part, err);
}

int e2b_download(struct http_call *call, struct error *err)
{
	AUTO_USER_PATH struct e2b_user_path where = { 0 };
	struct file_reader *file_reader = NULL;
	struct http_range part = { 0 };
	int rc = e2b_user_path_resolve(call, http_call_query(call, "path", 0), &where, err)
	                 ?: file_reader_open(&where.sandbox_path, &file_reader, &part.end, err);
	int status = rc ?: choose_part(call, &part, err);
	rc = status < 0 || call->is_head
	             ? MIN(status, 0)
	             : file_reader_set_range(file_reader, part.start, part.end, err);
	if (rc < 0) {
		file_reader_close(file_reader);
		return rc;
	}
	http_call_set_filename(call, false, basename(where.sandbox_path.path));
	struct http_body_source source = { file_reader, part.end - part.start, BLOCK, read_bytes,
		                           close_outflow };
	return http_call_reply_source(call, (unsigned)status, "application/octet-stream", &source,
	                              err);
}
