/* protocol.h - what the daemon, the launcher and a sandbox say to each other (see wire.h).
 *
 * The daemon asks the launcher, which has this socket as LAUNCHER_FD:
 *
 *   (on start)                                  {} or {error}
 *   {op: "guard", path?}                        {} or {error}
 *   {op: "create"}, the doors of its cgroup     {}, which says only that it was received
 *    and a sandbox's socket
 *   {op: "stop"}                                it ends, taking the daemon to be in good order
 *
 * Nothing of a job passes through the launcher, whose memory every later sandbox starts with.
 * On a sandbox's own socket the daemon talks to the builder, and then to the init that it cloned:
 *
 *   the spec (spec.h)                           {event: "process"} and a pidfd, from each of the
 *                                               two; {event: "overlay"} and its context, for each
 *                                               one; {event: "copying"} before a step of any
 *                                               length; then {error, reason_code}, or {event:
 *                                               "ready", warnings, reduced, evidence} with its
 *                                               /proc and /dev/pts
 *   {op: "start"}, stdio and a file of {number, {event: "started", number, pid} if it could fork,
 *    job_id, argv, env, workdir?, terminal,     and some time later {event: "exited", number, code,
 *    as_root}                                   others_alive, usage}
 *   {op: "signal", number, signal}              no answer
 *   {op: "kill", number}                        no answer
 *   {op: "read", path} and a pipe               on the pipe, as fetch.h says
 *   {op: "clerk"} and a socket                  on that socket, as clerk.h says
 *   {op: "socket", family} and a socket         on that socket, {} with a new TCP one, or {error}
 *   {op: "connect"}, the proxy's handoff socket {event: "connected"} or {error}
 *    and a file of certificates
 *   {op: "binaries"} and a file of [path]       no answer
 *   {op: "ping", serial}                        {event: "pong", serial, reached}
 *   {op: "end"}                                 {event: "ended", usage} once init is alone
 */
#pragma once

#include <string.h>

#include "fs/base/json.h"
#include "fs/base/wire.h"
#include "runner/sandbox/common/cgroup_root.h"
#include "runner/sandbox/common/spec.h"

#define LAUNCHER_PROGRAM "jobfs-launcher"

enum {
	LAUNCHER_FD = 3
};

static inline bool message_is_event(const json_t *message, const char *event)
{
	return strcmp(json_get_text_or_empty(message, "event"), event) == 0;
}

static inline json_t *message_from_error(const struct error *err)
{
	return json_pack("{s:o}", "error", wire_from_error(err));
}

/* 0, or the failure that the message reports. */
static inline int message_to_error(const json_t *message, struct error *err)
{
	const json_t *failure = json_object_get(message, "error");
	return failure ? wire_to_error(failure, err) : 0;
}
