/* internal.h - the routes about jobs and images. docs/http.md and openapi.json say what each
 * answers. */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/error.h"
#include "runner/api/http/call.h"
#include "runner/api/http/route.h"
#include "runner/job/command/command.h"

/* jobs.c */
http_handler rest_list_jobs, rest_show_job, rest_show_policy, rest_list_changes;

/* lifecycle.c and exec.c */
http_handler rest_submit, rest_finish, rest_cancel, rest_delete, rest_exec;

/* events.c and event_stream.c */
http_handler rest_list_events, rest_stream_events;

/* images.c */
http_handler rest_list_images, rest_show_image, rest_delete_image, rest_commit;

/* metadata.c */
http_handler rest_metrics, rest_openapi;

/* Fails if the call's job has been deleted. Call it after reading anything that a deletion removes,
 * or that is looked up by the job's id: another tenant may have taken that id meanwhile. */
MUST_CHECK int rest_check_job_exists(const struct http_call *call, struct error *err);

/* Replies 200 with JSON that is already serialized. */
MUST_CHECK int rest_reply_json_text(struct http_call *call, const struct buffer *text,
                                    struct error *err);

/* A page of a list ends early once it has this many bytes. */
#define REST_PAGE_BYTES_MAX (4 * MIB)

/* artifacts.c */
http_handler rest_list_artifacts, rest_show_artifact;

/* download.c */
http_handler rest_artifact_content, rest_get_file, rest_get_log;

/* upload.c, rendered.c and zip.c */
http_handler rest_put_file, rest_rendered, rest_zip;

/* readahead.c: reads a large body on one core while another core sends it.
 *
 * Locking: the source's `read` then runs on a thread of its own, so it mustn't use its call.
 */

/* Takes over a source of known size, and returns a source of the same bytes. It returns the given
 * source if that is small, or if enough others are being read ahead. */
struct http_body_source readahead_wrap(struct http_body_source source);

/* event_line.c: splits stored events into lines without parsing their JSON. */

/* One event, which points into the buffer of lines. Start with a zeroed one. */
struct event_line {
	uint64_t id;
	const char *type;
	size_t type_size;
	const char *text; /* the whole object, which holds no line break */
	size_t size;
};

/* Moves on to the next line of an event log. False after the last. */
bool event_line_next(const struct buffer *lines, struct event_line *line);

/* policy_file.c: reads the operator's policy files, as a request from outside the host names them.
 *
 * Locking: any thread that may block can call.
 */

/* Appends the regular file at `path`, which is relative to `dir` or starts with it. Neither the
 * path nor a link on its way may leave `dir` even for a step, and nothing outside is looked at, so
 * a failure reveals nothing about it. `dir` is absolute, or NULL if the operator set none. */
MUST_CHECK int policy_file_read(const char *dir, const char *path, struct buffer *text,
                                struct error *err);

/* submission.c */

/* Reads the body of POST /v1/jobs into a zeroed specification, which the caller frees after a
 * failure too. `out_argv` gets the command, for wire_vector_free(), or NULL if there is none. */
MUST_CHECK int submission_read(const struct http_call *call, struct job_spec *spec,
                               char ***out_argv, struct error *err);
