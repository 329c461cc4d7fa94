/* protocol.h - the messages between the daemon and a job's egress proxy.
 *
 * The daemon starts the proxy as child.h says, and they talk on a wire (wire.h):
 *
 *   {op: "start", policy, hosts, ca_roots,    {event: "ready", ca, ca_subject, ca_serial} once
 *    upstream, secrets, user?} and the        it is confined; or {error}
 *    handoff socket
 *   {op: "policy", policy}                    {event: "applied"} once what it no longer allows
 *                                             is closed; or {error}
 *   (at any time after "ready")               {event: "denied", "audit" or "handshake_failed",
 *                                             host, port, binary, method, path, rule, reason,
 *                                             cause, call, tool}
 *
 *   policy    the job's network rules with the operator's, in the shape of `network_policies`
 *   hosts     network.hosts, as {name: address}
 *   ca_roots  the system's roots and those of network.ca_file, as PEM
 *   upstream  {http_proxy?, https_proxy?, no_proxy?}, from the daemon's environment
 *   secrets   [{name, value, hosts: [name]}], with `value` as wire bytes and `hosts` in lower case
 *   user      [uid, gid] to become, from a daemon that is root
 *   ca        the PEM certificate of the job's CA; the other two are base64 of its parts' DER
 *   error     as wire_from_error() gives it; after one about "policy", the old rules still hold
 *
 * A denial's texts are wire bytes and `port` is a number; what isn't known is left out, as all but
 * `host` and `reason` are for a name that was looked up. `path` has no query. A denial is sent
 * before the client is answered, so that a command's summary can't miss it. The daemon counts
 * repeats, cuts long texts and trusts none of them. It kills the proxy when the job ends, and the
 * proxy exits when the daemon's socket closes.
 *
 * runner/sandbox/common/handoff.h says what comes on the handoff socket. When init ends, that
 * socket closes, and the proxy waits for the daemon.
 */
#pragma once

#include "fs/base/macros.h"

/* A job gets this prefix and a secret's name in place of the secret's value. */
#define SECRET_PLACEHOLDER "openshell:resolve:env:"

enum {
	SECRETS_MAX = 64,
	SECRET_NAME_MAX = 128,    /* of letters, digits and '_', with no digit first */
	SECRET_VALUE_MAX = 16384, /* a value isn't empty, and has no control character */
	SECRET_HOSTS_MAX = 32,
};
