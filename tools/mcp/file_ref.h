/* file_ref.h - where a path that a model gave leads, and reading from there. */
#pragma once

#include "tools/mcp/tool_call.h"

/* Start with a zeroed one, and free it after a failure too. */
struct source {
	struct buffer path; /* absolute, in the sandbox */
	const char *kept;   /* the same, relative to the artifacts ("." for those); or NULL */
	const char *log;    /* "stdout" or "stderr" if it is the host's path of that; or NULL */
};

#define AUTO_SOURCE CLEANUP(source_free)

/* NULL is the artifacts. The host's path of one of them stands for it too. */
MUST_CHECK int source_find(struct call *call, const char *path, struct source *source,
                           struct error *err);
void source_free(struct source *source);

/* Takes the next bytes. 1 if it wants more, and else 0. */
struct taker {
	int (*take)(void *context, const char *bytes, size_t size, struct error *err);
	void *context;
};

/* From the store if the sandbox doesn't run. */
MUST_CHECK int source_read(struct call *call, const struct source *source, uint64_t offset,
                           struct taker taker, struct error *err);

/* The same from its start into a buffer, until it has more than `most` bytes. */
MUST_CHECK int source_load(struct call *call, const struct source *source, size_t most,
                           struct buffer *out, struct error *err);

/* Gives a pipe of the daemon's to the taker. */
MUST_CHECK int pipe_drain(int pipe, struct taker taker, struct error *err);

/* The host's path of the sandbox's job, with no slash at its end. */
MUST_CHECK int source_job_path(struct call *call, struct buffer *out, struct error *err);
