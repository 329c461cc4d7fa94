/* Reading a file. As from any job, nothing of it runs on our origin. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "runner/api/e2b/files/files.h"
#include "runner/api/e2b/user.h"
#include "runner/api/http/call.h"

#define BLOCK (256 * KIB)

static ssize_t read_bytes(void *outflow, void *bytes, size_t size, struct error *err)
{
	return outflow_read(outflow, bytes, size, err);
}

static void close_outflow(void *outflow)
{
	outflow_close(outflow);
}

/* Gives the status. It has no validator, so a range that depends on one is the whole. */
static int choose_part(struct call *call, struct byte_range *part, struct error *err)
{
	call_set_header(call, "Accept-Ranges", "bytes");
	return call->is_head || call_header(call, "If-Range") ? 200
	                                                      : call_choose_part(call, part, err);
}

int e2b_download(struct call *call, struct error *err)
{
	AUTO_WHEREABOUTS struct whereabouts where = { 0 };
	struct outflow *outflow = NULL;
	struct byte_range part = { 0 };
	int rc = whereabouts_find(call, call_query(call, "path", 0), &where, err)
	                 ?: outflow_open(&where.spot, &outflow, &part.end, err);
	int status = rc ?: choose_part(call, &part, err);
	rc = status < 0 || call->is_head ? MIN(status, 0)
	                                 : outflow_choose(outflow, part.start, part.end, err);
	if (rc < 0) {
		outflow_close(outflow);
		return rc;
	}
	call_set_filename(call, false, basename(where.spot.path));
	struct source source = { outflow, part.end - part.start, BLOCK, read_bytes, close_outflow };
	return call_reply_source(call, (unsigned)status, "application/octet-stream", &source, err);
}
