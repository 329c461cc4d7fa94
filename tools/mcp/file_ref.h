/* file_ref.h - resolves a path that the model gave, and reads the file. */
#pragma once

#include "tools/mcp/tool_call.h"

/* Start with a zeroed reference, and free it after a failure too. */
struct file_ref {
	struct buffer path; /* absolute, in the sandbox */
	/* `path` relative to /artifacts ("." for that directory), or NULL if it is elsewhere. */
	const char *artifact_path;
	const char
		*log; /* "stdout" or "stderr" if `path` is the host's path of that log; or NULL */
};

#define AUTO_FILE_REF CLEANUP(file_ref_free)

/* A NULL path means /artifacts. An artifact may also be named by its path on the host. */
MUST_CHECK int file_ref_resolve(struct tool_call *call, const char *path, struct file_ref *source,
                                struct error *err);
void file_ref_free(struct file_ref *source);

/* Receives a stream in parts. `consume` returns 1 for more, 0 to stop, or a negative errno. */
struct byte_consumer {
	int (*consume)(void *context, const char *bytes, size_t size, struct error *err);
	void *context;
};

/* Reads the file from the sandbox, or from the store if the sandbox isn't running. */
MUST_CHECK int file_ref_read(struct tool_call *call, const struct file_ref *source, uint64_t offset,
                             struct byte_consumer consumer, struct error *err);

/* Reads the file from its start into `out`, and stops once `out` has more than `max_size` bytes. */
MUST_CHECK int file_ref_load(struct tool_call *call, const struct file_ref *source, size_t max_size,
                             struct buffer *out, struct error *err);

/* Feeds a pipe from the daemon to the consumer. */
MUST_CHECK int byte_consumer_drain_pipe(int pipe, struct byte_consumer consumer, struct error *err);

/* Appends the host's path of the job's directory, without a trailing slash. */
MUST_CHECK int file_ref_job_path(struct tool_call *call, struct buffer *out, struct error *err);
