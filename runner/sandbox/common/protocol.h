/* protocol.h - what the daemon, the launcher and a sandbox say to each other (see wire.h).
 *
 * The daemon asks the launcher, which has this socket as LAUNCHER_FD:
 *
 *   (on start)                                  {} or {error}
 *   {op: "abort_mount", path?}                  {} or {error}
 *   {op: "create"}, its cgroup's descriptors    {}, which says only that it was received
 *    and a sandbox's socket
 *   {op: "remount"} and the descriptors of      {}, likewise, or {error}
 *    enum remount_fd
 *   {op: "stop"}                                no answer: it exits, and aborts no mount
 *
 * Nothing of a job passes through the launcher, whose memory every later sandbox starts with.
 * On a sandbox's own socket the daemon talks to the builder, and then to the init that it cloned:
 *
 *   the spec (spec.h), with id_range and        {event: "process"} and a pidfd, from each of the
 *    cgroup: {hierarchies, memory, cpus}        two; {event: "overlay"} and its context, for each
 *    added                                      overlay; {event: "namespace"} and the mount
 *                                               namespace, if a grant has an overlay; {event:
 *                                               "copying"} before a step with no time limit;
 *                                               then {error, reason_code}, or {event: "ready",
 *                                               warnings, reduced, self_check} with its /proc
 *                                               and /dev/pts
 *   {op: "start"}, stdio and a file of {number, {event: "started", number, pid} if it could fork,
 *    job_id, argv, env, image_env, workdir?,    and some time later {event: "exited", number, code,
 *    terminal, user?}                           causes, others_alive, usage}
 *   {op: "signal", number, signal}              no answer
 *   {op: "kill", number}                        no answer
 *   {op: "fileops", user?} and a socket         on that socket, as fileops.h says
 *   {op: "socket", family} and a socket         on that socket, {} with a new TCP one, or {error}
 *   {op: "connect"}, the proxy's handoff socket {event: "connected"} or {error}
 *    and a file of certificates
 *   {op: "binaries"} and a file of [path]       no answer
 *   {op: "ping", serial}                        {event: "pong", serial, reached}
 *   {op: "end"}                                 {event: "ended", usage} once init is alone
 *
 * "start" and "fileops" may bring one more descriptor: the other end of a REMOUNT_FD_RESULT. The
 * process that init forks then waits for that result before it looks at a path.
 */
#pragma once

#include <string.h>

#include "fs/base/json.h"
#include "fs/base/wire.h"
#include "runner/sandbox/common/cgroup_root.h"
#include "runner/sandbox/common/spec.h"

#define LAUNCHER_PROGRAM "jobfs-launcher"

enum {
	LAUNCHER_FD = 3,
	REMOUNT_SECONDS_MAX = 10, /* reached only if a granted file system hangs */
};

/* The descriptors of a "remount" request (setup/remount.h). */
enum remount_fd {
	REMOUNT_FD_SPEC,      /* a file of {spec, store_device, store_inode} */
	REMOUNT_FD_NAMESPACE, /* the sandbox's mount namespace */
	REMOUNT_FD_PROC,      /* the sandbox's /proc */
	REMOUNT_FD_OVERLAYS,  /* a socket to the daemon, for {event: "overlay"} and each context */
	REMOUNT_FD_RESULT,    /* a socket for {} or {error}, at the end */
	REMOUNT_FD_COUNT,
};

bool message_is_event(const json_t *message, const char *event);

/* A message that reports the failure; NULL if out of memory. */
json_t *message_from_error(const struct error *err);

/* 0, or the failure that the message reports. */
int message_to_error(const json_t *message, struct error *err);

/* Parses a message that came in a file. NULL on failure. */
json_t *message_load_file(int file);

/* Waits for a remount's result, on the other end of its REMOUNT_FD_RESULT. */
MUST_CHECK int message_await_remount(int socket, struct error *err);
