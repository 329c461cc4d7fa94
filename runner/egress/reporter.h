/* reporter.h - reports to the daemon what was denied or, under audit, would have been.
 *
 * Ownership: a reporter lasts as long as the process.
 * Locking:   any thread may call. A daemon that reads slowly blocks the caller, which slows down a
 *            job that is denied in a loop.
 */
#pragma once

#include "fs/base/wire.h"

struct reporter;

/* Borrows the daemon's socket. Returns NULL when out of memory. */
struct reporter *reporter_create(int socket);

/* Sends a message that is no denial, and takes ownership of it. */
void reporter_send_message(struct reporter *reporter, json_t *message);

/* Any string may be NULL or empty, or hold any bytes; long ones are cut. */
struct denial_report {
	const char *event; /* as in protocol.h; NULL for "denied" */
	const char *host;
	uint16_t port; /* 0 for the lookup of a name */
	const char *binary;
	const char *method;
	const char *path; /* whatever follows a '?' is left out */
	const char *rule;
	const char *reason;
	const char *cause, *call, *tool; /* as in a verdict */
};

void reporter_send_denial(struct reporter *reporter, const struct denial_report *denial);
