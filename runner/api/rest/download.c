/* download.c - the routes that send a job's files and logs, in such a way that a browser may show
 * them but runs none of them. */
#include <inttypes.h>
#include <string.h>

#include "fs/artifact/classify.h"
#include "fs/artifact/record.h"
#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "runner/api/http/call.h"
#include "runner/api/rest/internal.h"
#include "runner/job/files/download.h"

#define BLOCK (256 * KIB)

/* An SVG in <img> needs its styles, and the pictures and fonts that it carries. */
#define CONTENT_POLICY                                                                             \
	"sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; "  \
	"frame-ancestors 'self'"

struct download_source {
	struct download *download;
	struct http_range remaining;
};

static ssize_t read_part(void *context, void *bytes, size_t size, struct error *err)
{
	struct download_source *sending = context;
	struct http_range *remaining = &sending->remaining;
	int got = download_read(sending->download, remaining->start, bytes,
	                        MIN(size, remaining->end - remaining->start), err);
	remaining->start += (uint64_t)MAX(got, 0);
	return got;
}

static void close_sending(void *context)
{
	AUTO_FREE struct download_source *sending = context;
	download_close(sending->download);
}

/* Scripts are sent as plain text. With its own type, a job's script could be loaded by a page of
 * this origin. */
static const char *content_type(const char *mime_type, struct buffer *out)
{
	if (strstr(mime_type, "javascript") || strstr(mime_type, "ecmascript"))
		mime_type = "text/plain";
	bool is_text = text_starts(mime_type, "text/");
	return buffer_printf(out, "%s%s", mime_type, is_text ? "; charset=utf-8" : "")
	               ? out->data
	               : MIME_UNKNOWN;
}

static void set_headers(struct http_call *call, const struct download_info *info, const char *tag)
{
	const char *type = info->type.text;
	bool is_harmless = mime_type_is_raster(type) || strcmp(type, "text/plain") == 0;
	http_call_set_filename(call, is_harmless && !http_call_query(call, "download", 0),
	                       artifact_filename(info->path));
	http_call_set_header(call, "Content-Security-Policy", CONTENT_POLICY);
	http_call_set_header(call, "Cache-Control", "private, no-cache");
	http_call_set_header(call, "Accept-Ranges", "bytes");
	if (*tag)
		http_call_set_header(call, "ETag", "%s", tag);
}

/* Evaluates the conditional headers in the order of RFC 9110, 13.2.2. Returns the status, and
 * narrows `part` for a 206. */
static int check_preconditions(struct http_call *call, const char *tag, struct http_range *part,
                               struct error *err)
{
	const char *if_match = http_call_header(call, "If-Match");
	const char *if_none_match = http_call_header(call, "If-None-Match");
	const char *if_range = http_call_header(call, "If-Range");
	if (if_match && !http_etag_matches(if_match, tag, false))
		return http_call_fail(call, 412, err, "If-Match: the file has other bytes now");
	if (if_none_match && http_etag_matches(if_none_match, tag, true))
		return 304;
	if (call->is_head || (if_range && (!*tag || strcmp(if_range, tag) != 0)))
		return 200;
	return http_call_apply_range(call, part, err);
}

/* Consumes the download. A 304 gets a source too, for the length that it must state. */
static int reply(struct http_call *call, struct download *given, struct error *err)
{
	AUTO_DOWNLOAD struct download *download = given;
	const struct download_info *info = download_info(download);
	char tag[sizeof(info->sha256) + 2] = "";
	if (*info->sha256)
		(void)snprintf(tag, sizeof(tag), "\"%s\"", info->sha256);
	struct http_range part = { 0, info->size };
	int status = check_preconditions(call, tag, &part, err);
	if (status < 0)
		return status;
	struct download_source *sending = malloc(sizeof(*sending));
	if (!sending)
		return error_oom(err);
	*sending = (struct download_source){ TAKE(download), part };
	set_headers(call, info, tag);
	AUTO_BUFFER struct buffer type = { 0 };
	uint64_t size = part.end - part.start;
	struct http_body_source source = { sending, size, BLOCK, read_part, close_sending };
	if (status != 304 && !call->is_head)
		source = readahead_wrap(source);
	return http_call_reply_source(call, (unsigned)status, content_type(info->type.text, &type),
	                              &source, err);
}

int rest_artifact_content(struct http_call *call, struct error *err)
{
	struct download *download = NULL;
	int rc = jobs_download_artifact(call->jobs, &call->job,
	                                http_call_parameter(call, "artifact_id"), &download, err);
	return rc ?: reply(call, download, err);
}

int rest_get_file(struct http_call *call, struct error *err)
{
	struct download *download = NULL;
	int rc = jobs_download_file(call->jobs, &call->job, http_call_parameter(call, "path"),
	                            &download, err);
	return rc ?: reply(call, download, err);
}

int rest_get_log(struct http_call *call, struct error *err)
{
	struct download *download = NULL;
	int rc = jobs_download_log(call->jobs, &call->job, http_call_parameter(call, "name"),
	                           &download, err);
	return rc ?: reply(call, download, err);
}
