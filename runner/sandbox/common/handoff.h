/* handoff.h - how a sandbox's init gives the job's connections to its egress proxy.
 *
 * The handoff socket is a SOCK_SEQPACKET whose other end is init's. Each packet is one JSON object
 * with one socket attached, and nothing is sent back:
 *
 *   {socket: "dns"}                       the first: a UDP socket where the job's resolver asks
 *   {socket: "client", address?, port?,   an accepted, blocking TCP connection from the job
 *    programs}
 *
 *   address, port  where it asked to go, as inet_ntop() writes it and never IPv4-mapped. They are
 *                  left out for a client that connected to the proxy itself.
 *   programs       a wire vector: the executable that connected, its ancestors' from the nearest,
 *                  and then each literal path of the policy's `binaries` that leads to one
 *                  of those. It is empty where init couldn't tell.
 */
#pragma once

#define EGRESS_PROGRAM "jobfs-egress"

enum {
	HANDOFF_BYTES_MAX = 32768, /* of a packet */

	/* On the sandbox's 127.0.0.1. A job can't bind a port this low, so none of its own servers
	 * finds it taken. */
	EGRESS_PORT = 1008,
};
