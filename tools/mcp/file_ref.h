/* file_ref.h - where a path that a model gave leads, and reading from there. */
#pragma once

#include "tools/mcp/tool_call.h"

/* Start with a zeroed one, and free it after a failure too. */
struct file_ref {
	struct buffer path; /* absolute, in the sandbox */
	const char
		*artifact_path; /* the same, relative to the artifacts ("." for those); or NULL */
	const char *log;        /* "stdout" or "stderr" if it is the host's path of that; or NULL */
};

#define AUTO_FILE_REF CLEANUP(file_ref_free)

/* NULL is the artifacts. The host's path of one of them stands for it too. */
MUST_CHECK int file_ref_resolve(struct tool_call *call, const char *path, struct file_ref *source,
                                struct error *err);
void file_ref_free(struct file_ref *source);

/* Takes the next bytes. 1 if it wants more, and else 0. */
struct byte_consumer {
	int (*consume)(void *context, const char *bytes, size_t size, struct error *err);
	void *context;
};

/* From the store if the sandbox doesn't run. */
MUST_CHECK int file_ref_read(struct tool_call *call, const struct file_ref *source, uint64_t offset,
                             struct byte_consumer consumer, struct error *err);

/* The same from its start into a buffer, until it has more than `most` bytes. */
MUST_CHECK int file_ref_load(struct tool_call *call, const struct file_ref *source, size_t most,
                             struct buffer *out, struct error *err);

/* Gives a pipe of the daemon's to the taker. */
MUST_CHECK int byte_consumer_drain_pipe(int pipe, struct byte_consumer consumer, struct error *err);

/* The host's path of the sandbox's job, with no slash at its end. */
MUST_CHECK int file_ref_job_path(struct tool_call *call, struct buffer *out, struct error *err);
