/* internal.h - the routes about jobs. docs/http.md and openapi.json say what each answers. */
#pragma once

#include "runner/api/http/route.h"
#include "runner/api/http/call.h"
#include "fs/base/buffer.h"
#include "fs/base/error.h"
#include "runner/job/command/command.h"

/* read.c */
route_handler handle_list_jobs, handle_show_job, handle_show_policy, handle_list_changes;

/* life.c and exec.c */
route_handler handle_submit, handle_finish, handle_cancel, handle_delete, handle_exec;

/* events.c and stream.c */
route_handler handle_list_events, handle_stream;

/* about.c */
route_handler handle_metrics, handle_openapi;

/* Fails if the call's job has been deleted. Ask after reading what a deletion takes away, or what
 * is found by the job's id, which may by then be another tenant's. */
MUST_CHECK int check_job_remains(const struct call *call, struct error *err);

/* 200, with JSON that is text already. */
MUST_CHECK int reply_json_text(struct call *call, const struct buffer *text, struct error *err);

/* A page of a list ends early once it has this much. */
#define PAGE_BYTES_MAX (4 * MIB)

/* The routes for a job's files. */

/* records.c */
route_handler route_list_artifacts, route_show_artifact;

/* content.c */
route_handler route_artifact_content, route_get_file, route_get_log;

/* Each in a file of its own. */
route_handler route_put_file, route_rendered, route_zip;

/* Reading a large body on one core while another sends it.
 *
 * Locking: the source's `read` then runs on a thread of its own, so it mustn't use its call.
 */

/* Takes a source of known size over, and returns one of the same bytes. That is the source itself
 * if it is small, or if enough others are being read ahead. */
struct source source_read_ahead(struct source source);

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
	char **argv, **env, **space_words, **input_words;
	json_t *labels;
	struct buffer spaces, inputs, policy_text;
};

MUST_CHECK int submission_read(const struct call *call, struct submission *submission,
                               struct error *err);
void submission_free(struct submission *submission);
