/* port.h - a connection from the daemon to a server in a job's sandbox.
 *
 * Its socket belongs to the sandbox's own network, so it opens no way out.
 *
 * Ownership: port_open() hands you the connection and port_close() ends it; NULL is fine.
 * Locking:   one thread at a time for each, and for port_open() one that is free to wait.
 */
#pragma once

#include "runner/job/job.h"
#include "runner/job/records/query.h"

enum {
	PORT_CONNECTIONS_MAX = 256 /* of one job */
};

struct port;

/* Whether a job's own server can have that number. */
MUST_CHECK int port_check(uint64_t number, struct error *err);

bool port_has_listener(struct jobs *jobs, const struct catalog_entry *job, uint16_t number);

struct port_params {
	const struct catalog_entry *job;
	uint16_t number;
	struct waiter waiter;
};

/* -ECONNREFUSED if nothing listens, -ESRCH once the job is ending, -EBUSY while it is paused and
 * -EAGAIN past the limit. */
MUST_CHECK int port_open(struct jobs *jobs, const struct port_params *order, struct port **out_port,
                         struct error *err);
void port_close(struct port *port);

int port_socket(const struct port *port); /* which doesn't block */

/* Bytes have passed, so the job wasn't idle. It is cheap. */
void port_record_activity(struct port *port);
