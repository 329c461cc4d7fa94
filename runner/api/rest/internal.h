/* handlers.h - the routes about jobs. docs/http.md and openapi.json say what each answers. */
#pragma once

#include "tools/jobfsd/http/route.h"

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
