/* publisher.h - the thread that keeps a job's artifact records in step with its files, and adds an
 * event for each change.
 *
 * Ownership: publisher_start() hands you the publisher and publisher_stop() ends it; NULL is fine.
 *            It borrows what its configuration points to.
 * Locking:   any thread may call, and the calls may wait. publisher_stop() must run alone.
 */
#pragma once

#include "fs/artifact/event_log.h"
#include "fs/artifact/sniffer.h"
#include "fs/tree/tree.h"

struct publisher;

struct publisher_config {
	struct store *store;
	struct volume *volume;
	struct event_log *event_log;
	struct sniffer *sniffer;
	const char *job_id, *nonce;
	const char *const *ignore;           /* Names of directories to skip; NULL-terminated. */
	const char *const *allow_extensions; /* The policy's artifacts.allow_extensions. */
};

MUST_CHECK int publisher_start(const struct publisher_config *config,
                               struct publisher **out_publisher, struct error *err);
/* Call this at the job's end. It also warns of each manifest entry that has no file. */
void publisher_stop(struct publisher *publisher);

/* Names a command for the provenance of the files that it writes. It never waits. */
void publisher_add_command(struct publisher *publisher, uint32_t number, const char *const *argv);

/* Reads a manifest's sources outside /artifacts. `open` gives a pipe for the caller to close, and
 * the number of bytes to expect. It is called on the publisher's thread. */
struct source_reader {
	void *context;
	int (*open)(void *context, const char *path, int64_t deadline, int *out_pipe,
	            uint64_t *out_size, struct error *err);
};

/* With NULL it returns once the previous reader is out of use. */
void publisher_set_reader(struct publisher *publisher, const struct source_reader *reader);

/* Whether a flush may need the reader, so that it should come before the sandbox's end. */
bool publisher_wants_reader(struct publisher *publisher);

/* Makes the next commit hold the record and the event of each closed file, and the content of each
 * open one. That takes as long as hashing and examining them does. */
MUST_CHECK int publisher_flush(struct publisher *publisher, struct error *err);

struct change_counts {
	uint64_t added, changed, removed;
};

/* Counts the changes since the last checkpoint, among the files and links that aren't ignored. */
struct change_counts publisher_counts(struct publisher *publisher);
