/* internal.h - the routes about jobs. docs/http.md and openapi.json say what each answers. */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/error.h"
#include "runner/api/http/call.h"
#include "runner/api/http/route.h"
#include "runner/job/command/command.h"

/* read.c */
http_handler rest_list_jobs, rest_show_job, rest_show_policy, rest_list_changes;

/* life.c and exec.c */
http_handler rest_submit, rest_finish, rest_cancel, rest_delete, rest_exec;

/* events.c and stream.c */
http_handler rest_list_events, rest_stream_events;

/* about.c */
http_handler rest_metrics, rest_openapi;

/* Fails if the call's job has been deleted. Ask after reading what a deletion takes away, or what
 * is found by the job's id, which may by then be another tenant's. */
MUST_CHECK int rest_check_job_exists(const struct http_call *call, struct error *err);

/* 200, with JSON that is text already. */
MUST_CHECK int rest_reply_json_text(struct http_call *call, const struct buffer *text,
                                    struct error *err);

/* A page of a list ends early once it has this much. */
#define REST_PAGE_BYTES_MAX (4 * MIB)

/* The routes for a job's files. */

/* records.c */
http_handler rest_list_artifacts, rest_show_artifact;

/* content.c */
http_handler rest_artifact_content, rest_get_file, rest_get_log;

/* Each in a file of its own. */
http_handler rest_put_file, rest_rendered, rest_zip;

/* Reading a large body on one core while another sends it.
 *
 * Locking: the source's `read` then runs on a thread of its own, so it mustn't use its call.
 */

/* Takes a source of known size over, and returns one of the same bytes. That is the source itself
 * if it is small, or if enough others are being read ahead. */
struct http_body_source readahead_wrap(struct http_body_source source);

/* Stored events, told apart without parsing them. */

/* It points into the lines that it came from. Start one zeroed. */
struct event_line {
	uint64_t id;
	const char *type;
	size_t type_size;
	const char *text; /* the whole object, which holds no line break */
	size_t size;
};

/* Moves on to the next of a journal's lines. False after the last. */
bool event_line_next(const struct buffer *lines, struct event_line *line);

/* The operator's policy files, as a request from outside the host names them.
 *
 * Locking: any thread may call that is free to wait.
 */

/* Appends the regular file at `path`, which is relative to `dir` or starts with it. Neither the
 * path nor a link on its way may leave `dir` even for a step, and nothing outside is looked at, so
 * a failure tells nothing of what is there. `dir` is absolute, or NULL if the operator set none. */
MUST_CHECK int policy_file_read(const char *dir, const char *path, struct buffer *text,
                                struct error *err);

/* The body of POST /v1/jobs as a request for a job.
 *
 * Ownership: submission_read() fills your struct, which borrows from the call, and
 *            submission_free() releases what it holds, after a failure too.
 */

struct submission {
	struct job_request job;

	/* What that points to. */
	struct command_request command;
	char **argv, **env, **space_args, **input_args;
	json_t *labels;
	struct buffer spaces, inputs, policy_text;
};

MUST_CHECK int submission_read(const struct http_call *call, struct submission *submission,
                               struct error *err);
void submission_free(struct submission *submission);
