/* port.h - a connection from the daemon to a server in a job's sandbox.
 *
 * The socket belongs to the sandbox's own network, so it opens no way out.
 *
 * Ownership: port_open() hands you the connection and port_close() ends it; NULL is fine.
 * Locking:   one thread at a time for each connection. port_open() blocks.
 */
#pragma once

#include "runner/job/job.h"
#include "runner/job/records/query.h"

enum {
	PORT_CONNECTIONS_MAX = 256 /* for each job */
};

struct port;

/* Fails unless the job's server can listen on that port. `job` is NULL for one that has ended. */
MUST_CHECK int port_check(const struct job *job, uint64_t number, struct error *err);

bool port_has_listener(struct jobs *jobs, const struct catalog_entry *job, uint16_t number);

struct port_params {
	const struct catalog_entry *job;
	uint16_t number;
	struct waiter waiter;
};

/* -ECONNREFUSED if nothing listens, -ESRCH once the job is ending, -EBUSY while it is paused and
 * -EAGAIN past the limit. */
MUST_CHECK int port_open(struct jobs *jobs, const struct port_params *params,
                         struct port **out_port, struct error *err);
void port_close(struct port *port);

int port_socket(const struct port *port); /* The socket is non-blocking. */

/* Records that bytes have passed, which keeps the job from being idle. It is cheap. */
void port_record_activity(struct port *port);
