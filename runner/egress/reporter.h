/* reporter.h - telling the daemon what was denied, or would have been.
 *
 * Locking: any thread may call. A daemon that reads slowly holds the caller up, which is what
 *          bounds a job that is denied in a loop.
 */
#pragma once

#include "fs/base/wire.h"

struct reporter;

/* Borrows the daemon's socket, and lasts as long as the process. NULL for no memory. */
struct reporter *reporter_create(int socket);

/* Any other message to the daemon, which is consumed. */
void reporter_send_message(struct reporter *reporter, json_t *message);

/* Any string may be NULL or empty, or hold any bytes; long ones are cut. */
struct denial_report {
	bool audit; /* it was let through */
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
