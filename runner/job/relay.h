/* relay.h - one output stream of a command, copied to its log and to whoever runs the job.
 *
 * It acts as a pipe would: a slow reader holds the command back, and one that leaves gives it
 * SIGPIPE. A log that is full only stops growing.
 *
 * Ownership: relay_new() hands you the relay and relay_free() ends it; NULL is fine.
 * Locking:   one thread at a time. Only writing the log ever waits, and only for the disk.
 */
#pragma once

#include <poll.h>

#include "fs/tree/tree.h"

struct relay;

/* Gives the end of a pipe that the command writes, and of another that the reader reads. */
MUST_CHECK int relay_new(int *out_command_fd, int *out_reader_fd, struct relay **out_relay,
                         struct error *err);
void relay_free(struct relay *relay);

MUST_CHECK int relay_open_log(struct relay *relay, struct volume *logs, const char *name,
                              struct error *err);

/* Fills in two descriptors to poll, and then acts on what poll() said of them. */
void relay_watch(const struct relay *relay, struct pollfd waits[2]);
void relay_advance(struct relay *relay, const struct pollfd waits[2]);

/* Once nothing can write to it: takes in the rest, and closes the log. */
void relay_drain(struct relay *relay);

/* Whether the reader has yet to be given something. */
bool relay_is_behind(const struct relay *relay);
