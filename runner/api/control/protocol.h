/* protocol.h - what jobfs and jobfsd say to each other. It is private, and a change to it
 * raises CONTROL_PROTOCOL_VERSION.
 *
 * Starting. Whoever holds flock() on the store's directory owns the store. A client that finds no
 * daemon takes that lock and hands it on: `jobfsd --store DIR --on-demand` finds the locked
 * directory as descriptor DAEMON_LOCK_FD and a socket as DAEMON_READY_FD, on which it sends {}
 * once it serves, or {error} before it exits. `jobfsd --service` leaves SERVICE_MARKER_FILE in the
 * store, a line with the store's path. No client starts a daemon there from then on.
 *
 * Talking. A connection to CONTROL_SOCKET in the store carries one request, in the messages of
 * wire.h. The daemon greets with {protocol} or turns the caller away with {error}; if the
 * connection ends before either, the daemon was stopping and did nothing. The client sends
 * {op, ...}. Any number of these follow, and then {result} or {error}:
 *
 *   {row}      one record of a listing
 *   {streams}  pipes are attached, one for each name in the array: "stdout" and "stderr" to read
 *              until they end, "stdin" to write. Closing one early does what it does in a pipeline.
 *   {block}    {file, offset, size}: that many bytes follow in "stdout". They belong to the file of
 *              the row with this index, and come in order; what no block covers is a hole.
 *   {warning}  a line for stderr (bytes)
 *   {progress} {step, done, total}, at most ten times a second; total is 0 if it isn't known
 *
 * Descriptors go only to the client. "bytes" marks a string that wire_from_bytes() has encoded.
 *
 * | op        | arguments             | answer
 * | status    |                       | result {pid, mount, store, version, format, started_at,
 * |           |                       | jobs, running_jobs, store_bytes, store_error,
 * |           |                       | restored_jobs, remote}
 * | sync      | timeout? (nanoseconds)| result: the `remote` of `status`
 * | mount     | path? (bytes)         | result {mount} (bytes)
 * | stop      | force?                | result {}; the connection ends as the daemon exits
 * | serve     | off; or as bytes,     | result {url, sign_in_url, exposed}
 * |           | address, tenant,      |
 * |           | tls_cert, tls_key     |
 * | port      | job, port, probe?     | result {job_id, port, url}, and with probe `listening`
 * | jobs      | labels?, statuses?,   | a row for each job, oldest first; result {}
 * |           | tenant?               |
 * | artifacts | job                   | a row for each artifact; result {job_id}
 * | show      | job                   | result: the job
 * | cat       | job, path (bytes)     | streams [stdout]; result {}
 * | log       | job, stream?, follow? | streams [stdout], and [stderr] if none is named; result {}
 * | events    | job, after?, follow?  | streams [stdout]; result {}
 * | explain   | policy, as for `run`  | result {text, warnings} (bytes, whole lines)
 * | try_policy| policy                | result {} once a sandbox was built under it, and removed
 * | suggest   | job                   | result {text} (bytes, whole lines)
 * | remove    | jobs: [bytes]         | a warning for each that stays; result {failed: N}
 * | measure, collect, verify: remote? | rows and result as in runner/service/maintenance.h
 * | backup    |                       | streams [stdout]; a row {name} before the blocks of each
 * |           |                       | file, jobs.db first; result {}
 * | confirm_restore, confirm_bucket   | result {}
 * | finish, cancel, wait: job         | once it has finished, result {job, artifacts_path (bytes),
 * |           |                       | notes: [bytes]}
 *
 * `export` takes job, include: [bytes] and optionally a format (see export.h), with which it
 * sends streams [stdout] and the archive's blocks. Without one it first sends all its rows, {path
 * (bytes), mode, atime, mtime, size, target (bytes), original}, each directory before what it
 * holds; `original` is the index of a file's first name. Closing the connection ends a request that
 * reports progress.
 *
 * `diff` takes from, and optionally to and relative (all bytes), all and patch. It sends a row
 * {path (bytes), before, after} for each file, with its modes or 0, and the result {ignored,
 * outside}, which count those left out. With `patch`, streams [stdout] has two frames (see
 * frame.h) for each row: its bytes before and after.
 *
 * `run` makes a job. It takes the fields of a specification as job_spec_encode() writes them (see
 * runner/spec/fields.c), and optionally keep, and a first command with the fields of `exec`. Its
 * env and workdir are the job's, and its timeout is among the limits. Without a command it answers
 * as `wait` does, but as soon as the job runs.
 *
 * `set_policy` takes job and policy, and gives {job_id, policy_version, policy_hash}.
 *
 * These take an image's name (bytes) and optionally a tenant, and carry the image in the records of
 * runner/image/unpacker_protocol.h:
 *
 * | import_image |              | streams [stdin]; result: the image
 * | export_image |              | streams [stdout]; result {}
 * | show_image   |              | result: the image
 * | share_image  | off?         | result: the image
 * | remove_image |              | result {}
 * | images       | no name      | a row for each image; result {}
 * | commit       | from (bytes) | result: the image, which is of the job's tenant
 *
 * `create_key` takes tenant, and optionally lifetime (nanoseconds) and note (bytes), and gives
 * {key, key_id, tenant, expires_at}. `keys` sends a row for each, and `revoke_key` takes key_id
 * (bytes).
 *
 * `exec` takes job, command: [bytes], and optionally env: [bytes], workdir (bytes), timeout
 * (nanoseconds), detach, tty, rows, columns and term. When the command starts, both send streams
 * [stdin, stdout, stderr], with no stderr for a terminal, or if it is detached their result. Until
 * then the client may send {signal: N}, {rows, columns}, and {kill: true}, which closing the
 * connection does too. The result is {command: {number, exit_code?, error? (bytes), notes: [bytes],
 * output_cut, ended_job, pid, log_starts}}, and for `run` also that of `wait`.
 *
 * For `jobfs mcp`, `run` also takes chosen_template and allowed_templates
 * (see decode.h). `exec` takes awaits_output and awaits_pid, and with marks_events gives an
 * after_event that none of the command's comes before. With capture: N, `exec` sends no streams,
 * and the command has no input. It sends a row {elapsed} (seconds) when the command starts and
 * every five seconds after, and the result has output: [{kept (base64), size}] for stdout and
 * stderr, where `kept` is the stream's first N and last N bytes. `cat` and `log` take an offset.
 * The paths of these requests are absolute, in bytes:
 *
 * | sandbox | job, and optionally like (a     | result {job, token, runs, ends_at?,
 * |         | `run` that a running job must   | artifacts_path (bytes), workdir?}
 * |         | match), same_start (see job.h), |
 * |         | lifetime, resume, labels        |
 * | kill    | job, pid                        | result {killed}
 * | put     | job, path, size                 | streams [stdin]; result {replaced, record?}
 * | fetch   | job, path, offset?              | streams [stdout]; result {}
 * | look    | job, path                       | a row {path, mode, size, target?} for each thing in
 * |         |                                 | the directory, or for the file; result {}
 */
#pragma once

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define CONTROL_SOCKET "control.sock"
#define DAEMON_LOG "daemon.log"
#define SERVICE_MARKER_FILE "service"

enum {
	CONTROL_PROTOCOL_VERSION = 10,
	/* Members of control.group must reach the socket, but not list or lock the store. */
	STORE_MODE = 0711,
	DAEMON_LOCK_FD = 3,
	DAEMON_READY_FD = 4,
};

/* Names the socket through the store's descriptor, since a socket address holds only 107 bytes and
 * the store's path may be longer. */
static inline struct sockaddr_un control_address(int store_fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	(void)snprintf(address.sun_path, sizeof(address.sun_path),
	               "/proc/self/fd/%d/" CONTROL_SOCKET, store_fd);
	return address;
}
