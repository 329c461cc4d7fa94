/* sandbox.h - the daemon's handle on one sandbox and the init process inside it.
 *
 * Ownership: sandbox_create() hands you the sandbox and sandbox_destroy() ends it; NULL is fine.
 *            Arguments are borrowed for the call.
 * Locking:   one thread at a time for each sandbox, except where a call says otherwise.
 * No call touches the mount or any other path that a caller names: other processes do that.
 */
#pragma once

#include <jansson.h>

#include "fs/base/path.h"
#include "runner/sandbox/common/spec.h"
#include "runner/sandbox/host/launcher_client.h"

struct sandbox;

struct sandbox_command {
	const char *const *argv;
	const char *const *env; /* K=V, added to the clean environment and overriding it */
	/* K=V, or NULL. These override neither `env` nor the variables of jobfs and its proxy. */
	const char *const *image_env;
	int stdio[3];           /* pipes; unused with a terminal */
	uint32_t number;        /* from 1, and rising */
	const char *workdir;    /* absolute, and made if need be; NULL for the sandbox's */
	uint16_t rows, columns; /* of a terminal of its own; 0 for none */
	const char *user;       /* as account_resolve() takes it; NULL for the sandbox's */
};

struct sandbox_start {
	uint32_t number;
	pid_t pid; /* as the sandbox sees it */
};

struct sandbox_exit {
	uint32_t number;
	int code;          /* as a shell gives it: 128+N for signal N, 126 and 127 for exec */
	unsigned causes;   /* bits of enum failure_cause (failure_causes.h), if `code` isn't 0 */
	bool others_alive; /* the sandbox has other processes than init */
};

/* Returns once the sandbox is confined, attested and ready for a command, or with -ECANCELED as
 * soon as cancel_fd (-1 for none) is readable. A failure says what to change, and leaves nothing.
 * `out_attestation` is always written: the data of the event sandbox.attestation, whose status is
 * "failed" after a failure, or NULL after a cancel. */
MUST_CHECK int sandbox_create(struct launcher *launcher, const struct sandbox_spec *spec,
                              int cancel_fd, struct sandbox **out_sandbox, json_t **out_attestation,
                              struct error *err);

/* Warnings for the job's caller, a line each, NULL-terminated. */
const char *const *sandbox_warnings(const struct sandbox *sandbox);

/* The inode number of /proc/PID/ns/pid for every process in the sandbox. */
uint64_t sandbox_pid_namespace(const struct sandbox *sandbox);

/* Waits for room on init's socket. False if init is still behind with its requests at the deadline.
 * Start no command then: the remaining room is for signals and kills, which must not wait. */
bool sandbox_wait_writable(const struct sandbox *sandbox, int64_t deadline);

/* Starts a command beside any that run, without waiting for the sandbox. One that can't be forked
 * or executed says why on its stderr and exits with 126 or 127. `out_terminal` gets the master of
 * its terminal, or -1: resize it with TIOCSWINSZ, and take EIO from it for the end. A failure that
 * isn't -ECONNRESET leaves the sandbox usable. */
MUST_CHECK int sandbox_start(struct sandbox *sandbox, const struct sandbox_command *command,
                             int *out_terminal, struct error *err);

struct sandbox_network {
	int proxy;             /* init's end of the handoff socket (handoff.h) */
	const char *ca_bundle; /* the files of common/ca_files.h */
	size_t ca_bundle_size;
};

/* Call it at most once. Gives network to the commands that start afterwards. It waits for init
 * until a steady deadline or until cancel_fd is readable; init will then still do it, before any
 * later command. */
MUST_CHECK int sandbox_connect(struct sandbox *sandbox, const struct sandbox_network *network,
                               int64_t deadline, int cancel_fd, struct error *err);

/* Replaces the literal paths of the policy's `binaries`, a wire vector. It doesn't wait. */
MUST_CHECK int sandbox_set_binaries(struct sandbox *sandbox, const json_t *paths,
                                    struct error *err);

/* Takes one command's exit, and never waits. Returns 1 for each command that has ended, then 0, and
 * negative if init was lost. Call it until 0 before each poll() on sandbox_fd(), which is readable
 * when it is worth calling again. */
MUST_CHECK int sandbox_check_exit(struct sandbox *sandbox, struct sandbox_exit *out_exit,
                                  struct error *err);
int sandbox_fd(const struct sandbox *sandbox);

/* Takes the pid of one command that init has forked; false if none is pending. A command's start is
 * always reported before its exit. */
bool sandbox_take_start(struct sandbox *sandbox, struct sandbox_start *out_start);

/* While the sandbox has processes, this lets them see what the host has changed in their
 * directories. Returns the steady time at which to call it again; also call it after each
 * sandbox_check_exit(). */
int64_t sandbox_refresh_if_due(struct sandbox *sandbox);

/* Signals the command's process group, as a terminal would. */
void sandbox_signal(struct sandbox *sandbox, uint32_t number, int signal);

/* Kills the command with all that it started, and no other command's processes. It doesn't wait:
 * the command's exit is reported once they are all gone, or after two seconds if the kernel holds
 * one up. Of a command whose exit was reported already, it kills what is left. Number 0 kills every
 * command, after which the sandbox is good for reading files but not for more. */
void sandbox_kill(struct sandbox *sandbox, uint32_t number);

/* sandbox_pause() stops every command's processes, and sandbox_resume() continues those that it
 * stopped. internal.h has the details. */
MUST_CHECK int sandbox_pause(struct sandbox *sandbox, int64_t deadline, struct error *err);
void sandbox_resume(struct sandbox *sandbox);

/* Any thread may call these three, with any lock held, until sandbox_destroy() starts. They take
 * microseconds and never wait for a process of the sandbox. The first gives the command that a
 * process descends from, by its pid as the daemon sees it, or 0; the second how many processes the
 * memory limit has killed. */
uint32_t sandbox_command_of(struct sandbox *sandbox, pid_t pid);
uint64_t sandbox_oom_kills(struct sandbox *sandbox);
struct sandbox_usage sandbox_usage(struct sandbox *sandbox);

/* Whether the process is some sandbox's init, or a fileops process. A rootless daemon may not look
 * at the namespaces of those. Any thread may call, with any lock held. */
bool sandbox_is_init(pid_t pid);

/* Any thread may call. Has a fileops process read a regular file as the job's commands see it.
 * Gives its bytes through a pipe that the caller closes, having waited for its size until a steady
 * deadline. The pipe ends early if the file shrinks, can't be read, or the job kills the process
 * that reads it. */
MUST_CHECK int sandbox_read_file(struct sandbox *sandbox, const char *path, int64_t deadline,
                                 int *out_pipe, uint64_t *out_size, struct error *err);

/* Gives the socket of a new fileops process (see fileops.h), without waiting for it. With a real
 * root it has the rights of `user`, which is as for a command. -EAGAIN while init is behind with
 * its requests. */
MUST_CHECK int sandbox_start_fileops(struct sandbox *sandbox, const char *user, int *out_socket,
                                     struct error *err);

/* Gives a socket on which a message will bring an unconnected TCP socket of the sandbox's network.
 * -EAGAIN as for sandbox_start_fileops(). */
MUST_CHECK int sandbox_request_socket(struct sandbox *sandbox, int family, int *out_socket,
                                      struct error *err);

/* Whether a process of the sandbox listens on the port, and at which IPv4 address, in network
 * order. */
bool sandbox_find_listener(struct sandbox *sandbox, uint16_t port, uint32_t *out_address);

/* Has init make one request of the mount, and waits for that until a steady deadline. On true,
 * the daemon's threads have taken up every request that the kernel had queued before the call. */
bool sandbox_ping_mount(struct sandbox *sandbox, int64_t deadline);

enum {
	SANDBOX_FAULTS_MAX = 4
};

struct sandbox_exit_report {
	struct sandbox_usage usage;
	uint64_t oom_kills;
	/* What couldn't be cleaned up, as constant reason codes; NULL-terminated. */
	const char *faults[SANDBOX_FAULTS_MAX + 1];
};

/* Kills every process, and returns when the last is gone and its cgroups are too, or with a fault
 * after ten seconds. */
struct sandbox_exit_report sandbox_destroy(struct sandbox *sandbox);
