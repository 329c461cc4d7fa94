/* internal.h - the daemon's side of a sandbox: channel.c exchanges messages with it, lifecycle.c
 * creates and destroys it, commands.c runs its commands, and overlays.c keeps its grants current.
 *
 * 1. Only the sandbox's own thread receives. Any thread may send, holding `send_lock`.
 * 2. The descriptors and the cgroup don't change between sandbox_create() and sandbox_destroy().
 * 3. Nothing waits for init without a deadline, since a job can starve init of CPU.
 */
#pragma once

#include <pthread.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"
#include "fs/base/lock.h"
#include "runner/sandbox/common/cgroup.h"
#include "runner/sandbox/common/protocol.h"
#include "runner/sandbox/common/rights.h"
#include "runner/sandbox/host/launcher_client.h"
#include "runner/sandbox/host/sandbox.h"

/* The overlays through which a sandbox sees the host's directories. */
struct sandbox_overlays {
	/* Set while the sandbox is built, and constant afterwards. */
	json_t *spec;  /* the content of REMOUNT_FD_SPEC */
	int namespace; /* the sandbox's mount namespace; -1 if no grant has an overlay */

	MUTEX(RANK_SANDBOX_REFRESH) lock; /* guards the rest, and serializes overlay_refresh() */
	struct buffer contexts;           /* of int (overlay.h) */
	int64_t refreshed_at;
	/* For remounts: -1 until the first, and constant afterwards. */
	int spec_file;
	int sender;           /* the socket on which a remount sends its overlays' contexts */
	struct wire receiver; /* the other end of `sender` */
};

struct sandbox {
	struct launcher *launcher;
	struct wire wire;
	MUTEX(RANK_SANDBOX_SEND) send_lock;
	char job_id[ID_MAX + 1];
	struct job_user user;
	struct cgroup cgroup;
	int process;   /* a pidfd: the builder's, and then init's */
	int proc;      /* its /proc */
	int terminals; /* its /dev/pts */
	struct sandbox_overlays overlays;
	char **warnings;
	uint64_t pid_namespace;
	json_int_t ping_serial;

	/* The usage of the processes that init has reaped, which is all that is known without a
	 * cgroup. */
	_Atomic int64_t reaped_cpu_time;
	_Atomic uint64_t reaped_peak_memory;

	_Atomic bool others_alive; /* as reported with the last command's exit */
	_Atomic size_t running;    /* commands whose exit the caller has yet to take */
	size_t exit_count;
	struct sandbox_exit exits[SANDBOX_COMMANDS_MAX];
	size_t start_count;
	struct sandbox_start starts[SANDBOX_COMMANDS_MAX];
	struct buffer stopped; /* of pid_t: the processes that pause_all() has stopped */
};

/* Consumes `request`. If it can't be sent whole, the sandbox is killed. */
int channel_send(struct sandbox *sandbox, json_t *request, const struct wire_fds *fds,
                 struct error *err);

/* Writes into a new memfd, which the caller closes. Large data goes to init in a file, since a full
 * socket would make the daemon wait for init. */
MUST_CHECK int channel_write_bytes(const void *bytes, size_t size, int *out_file,
                                   struct error *err);
MUST_CHECK int channel_write_json(const json_t *json, int *out_file, struct error *err);

/* Keeps a reference to the encoded spec for remounts, and notes which directory `store` is. */
void overlays_keep_spec(struct sandbox_overlays *overlays, json_t *spec, const char *store);

/* Takes the context that came with an {event: "overlay"}. */
MUST_CHECK int overlays_add(struct sandbox_overlays *overlays, struct wire_fds *fds,
                            struct error *err);

/* Call before asking init for anything that uses a path. If this starts a remount, `out_result`
 * gets the socket to send with the request, which the caller closes; otherwise it is left alone. */
MUST_CHECK int overlays_update(struct sandbox *sandbox, int *out_result, struct error *err);

void overlays_free(struct sandbox_overlays *overlays);

/* Gives the next message, after recording any descriptors, start, exit or usage in it. */
MUST_CHECK int channel_receive(struct sandbox *sandbox, int64_t deadline, json_t **out_message,
                               struct error *err);

/* Gives the next message that is `event` or reports a failure. -ECANCELED as soon as cancel_fd is
 * readable. */
MUST_CHECK int channel_await(struct sandbox *sandbox, const char *event, int64_t deadline,
                             int cancel_fd, json_t **out_message, struct error *err);

/* attestation.c - the daemon's check of whether a sandbox is what its policy asks for.
 *
 * Ownership: start one with `spec` and `rights`, fill in the rest as it is learned, and end it with
 *            attestation_free(). The spec is borrowed.
 */

struct attestation {
	const struct sandbox_spec *spec;
	struct sandbox_rights rights;
	json_t *self_check; /* from init (self_check.h); NULL if it never got that far */
	struct cgroup_limits limits;
	bool reduced;         /* best_effort has left something out */
	char reason_code[48]; /* "" until something fails */
};

/* Keeps the first reason that it is given. Returns `rc`, and does nothing unless it is negative. */
int attestation_set_reason(struct attestation *attestation, int rc, const char *reason_code);

/* Before anything is built: whether the operator lets this policy run. */
MUST_CHECK int attestation_check_policy(struct attestation *attestation, struct error *err);

/* Compares the self-check and the cgroup's limits with the policy. */
MUST_CHECK int attestation_verify(struct attestation *attestation, struct error *err);

/* The data of the event sandbox.attestation. NULL for no memory. */
json_t *attestation_describe(const struct attestation *attestation);

void attestation_free(struct attestation *attestation);

/* pause.c - stopping all of a sandbox's commands from outside, so that they don't notice.
 *
 * It uses signals, since a cgroup isn't always available, and would freeze init too. A parent that
 * saw its child stop would act on it, as a shell does by taking back the terminal. So parents stop
 * before their children, and resume after them. What the job itself has stopped stays stopped.
 * Pausing saves CPU and is no security boundary: a process can have a timer send it SIGCONT.
 *
 * Ownership: `stopped` starts zeroed and belongs to these two functions; buffer_free() ends it too.
 */

/* `proc` is the sandbox's /proc. After a failure, as when the steady deadline passes, every process
 * is running again. */
MUST_CHECK int pause_all(int proc, struct buffer *stopped, int64_t deadline, struct error *err);
void pause_resume_all(int proc, struct buffer *stopped);

/* terminal.c - opening a terminal in the sandbox's own devpts, so that no job holds the host's. */

/* `devpts` is the sandbox's /dev/pts. The caller closes both ends. */
MUST_CHECK int terminal_open(int devpts, struct job_user owner, uint16_t rows, uint16_t columns,
                             int *out_master, int *out_slave, struct error *err);

/* launcher_client.c. Sends "create" or "remount" (protocol.h) to the launcher, which is restarted
 * if it has died. */
MUST_CHECK int launcher_request(struct launcher *launcher, const char *op,
                                const struct wire_fds *fds, struct error *err);

const struct cgroup_root *launcher_cgroup_root(const struct launcher *launcher);
