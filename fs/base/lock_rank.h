/* lock_rank.h - the order in which all mutexes are taken: from the top of this list to its end.
 *
 * A thread holds at most one mutex of each rank. `grep RANK_NAME` finds a mutex, and the comment
 * there says what it guards.
 */
#pragma once

enum lock_rank {
	/* The front ends. */
	RANK_HTTP_SERVER = 1,
	RANK_E2B_CREATE,
	RANK_E2B_WATCHERS,
	RANK_E2B_SANDBOXES,
	RANK_EVENT_STREAM,
	RANK_READAHEAD,
	RANK_LIMITER,
	RANK_TICKETS,
	RANK_HTTP_CONNECTIONS,
	RANK_CONTROL_SERVER,

	/* Jobs, across work that waits for a sandbox, the mount or the store. */
	RANK_JOB_REMOVAL,
	RANK_JOB_ADMISSION,
	RANK_TEMPLATE_IMPORT,
	RANK_IMAGE_CHANGE,
	RANK_LAYER_MOUNT,
	RANK_JOB_POLICY,
	RANK_JOB_CHECKPOINT,
	RANK_JOB_HISTORY,
	RANK_JOB_SANDBOX,
	RANK_JOB_EGRESS,
	RANK_JOB_LOG,
	RANK_VOLUME_PUBLISH,
	RANK_PUBLISHER_READER,
	RANK_LAUNCHER,
	RANK_SANDBOX_REFRESH,
	RANK_SANDBOX_SEND,

	/* A FUSE thread holds this while it serves a request, and may then take any below. */
	RANK_FUSE_THREAD,

	/* Jobs, for their state in memory. */
	RANK_JOB,
	RANK_JOB_REGISTRY,
	RANK_JOBS_MOUNT,
	RANK_IMAGES,
	RANK_PUBLISHER,
	RANK_EVENT_LOG,
	RANK_SNIFFER,

	/* Trees of files. */
	RANK_SPACES,
	RANK_COMMIT_HOOK,
	RANK_FILE,
	RANK_CHECKPOINT_ROOT, /* A root's volume, while its job's artifacts are locked too. */
	RANK_VOLUME,
	RANK_FLUSHER,
	RANK_TREE,
	RANK_CATALOG,

	/* The store and its bucket. */
	RANK_COLLECTOR_ROUND,
	RANK_REMOTE,
	RANK_FETCH_CACHE,
	RANK_BUCKET,
	RANK_PACKER,
	RANK_WRITE_RESERVE,
	RANK_PACKS,
	RANK_STAGING,
	RANK_PINS,
	RANK_CHUNK_CACHE,
	RANK_COMMITTER,
	RANK_CAPACITY,
	RANK_READER_POOL,

	/* The mount, which completions call from below. */
	RANK_ROOT_EXPORTS,
	RANK_MOUNT,
	RANK_WORK_QUEUE,
	RANK_POLLER,

	/* The egress proxy, which is another process. */
	RANK_EGRESS_ACCEPTOR,
	RANK_EGRESS_CONNECTIONS,
	RANK_EGRESS_CONNECTION,
	RANK_EGRESS_CA,
	RANK_EGRESS_TRUST_STORE,
	RANK_EGRESS_REPORTER,

	/* The MCP server, which is another process too. */
	RANK_MCP_SERVER,
	RANK_MCP_STDOUT,

	/* Any thread may take these, whatever it holds. */
	RANK_PERIODIC_TASK,
	RANK_WORKER,
	RANK_LOG,

	RANKS
};
