#include "runner/job/relay.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "fs/base/cleanup.h"
#include "fs/store/waiter.h"
#include "fs/tree/handle.h"
#include "fs/tree/quota.h"
#include "fs/tree/volume.h"

/* What a pipe holds. */
enum {
	BLOCK_BYTES = 65536
};

struct relay {
	int source, sink; /* non-blocking; -1 once closed */
	struct buffer pending;
	struct handle *log; /* NULL once it is closed */
	uint64_t logged, log_max;
};

int relay_new(int *out_command_fd, int *out_reader_fd, struct relay **out_relay, struct error *err)
{
	int in[2] = { -1, -1 }, out[2] = { -1, -1 };
	bool made = pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0 &&
	            fcntl(in[0], F_SETFL, O_NONBLOCK) == 0 &&
	            fcntl(out[1], F_SETFL, O_NONBLOCK) == 0;
	AUTO_CLOSE int source = in[0], command = in[1], reader = out[0], sink = out[1];
	if (!made)
		return error_set(err, errno, "make the job's pipes");
	struct relay *relay = calloc(1, sizeof(*relay));
	if (!relay)
		return error_oom(err);
	relay->source = take_fd(&source);
	relay->sink = take_fd(&sink);
	*out_command_fd = take_fd(&command);
	*out_reader_fd = take_fd(&reader);
	*out_relay = relay;
	return 0;
}

static void hang_up(struct relay *relay)
{
	close_fd(&relay->source);
	close_fd(&relay->sink);
	buffer_free(&relay->pending);
}

void relay_free(struct relay *relay)
{
	if (!relay)
		return;
	hang_up(relay);
	handle_close(relay->log);
	free(relay);
}

int relay_open_log(struct relay *relay, struct volume *logs, const char *name, struct error *err)
{
	struct stat stat;
	struct creation creation = { S_IFREG | 0444, JOB_OWNER, JOB_OWNER };
	relay->log_max = volume_usage(logs).quotas.file_bytes;
	int rc = volume_make(logs, ROOT_INO, name, &creation, &stat, err);
	return rc < 0 ? rc : handle_open(logs, stat.st_ino, true, &relay->log, err);
}

static bool append_to_log(struct relay *relay, const char *bytes, size_t size)
{
	struct latch latch;
	handle_write(relay->log, relay->logged, bytes, size, latch_arm(&latch));
	relay->logged += size;
	return latch_wait(&latch) >= 0;
}

/* Fills the log to the last byte. The write that is then refused is how its volume learns why. */
static void write_log(struct relay *relay, const char *bytes, size_t size)
{
	size_t fits = MIN(size, relay->log_max - relay->logged);
	if (relay->log && ((fits > 0 && !append_to_log(relay, bytes, fits)) ||
	                   (fits < size && !append_to_log(relay, bytes + fits, size - fits))))
		handle_close(TAKE(relay->log));
}

/* Returns whether there may be more. */
static bool take_in(struct relay *relay)
{
	char block[BLOCK_BYTES];
	ssize_t got = TEMP_FAILURE_RETRY(read(relay->source, block, sizeof(block)));
	if (got <= 0) {
		if (got == 0 || errno != EAGAIN)
			close_fd(&relay->source);
		return false;
	}
	write_log(relay, block, (size_t)got);
	buffer_append(&relay->pending, block, (size_t)got);
	return true;
}

/* What the command had written by then was accepted, so it belongs in the log. */
static void lose_reader(struct relay *relay)
{
	int held = 0;
	if (relay->source >= 0)
		ioctl(relay->source, FIONREAD, &held);
	for (; held > 0 && take_in(relay); held -= BLOCK_BYTES)
		;
	hang_up(relay);
}

static void give_out(struct relay *relay)
{
	struct buffer *pending = &relay->pending;
	ssize_t given = pending->size > 0 ? write(relay->sink, pending->data, pending->size) : 0;
	if (given >= 0)
		buffer_consume(pending, (size_t)given);
	if (pending->failed || (given < 0 && errno != EAGAIN && errno != EINTR))
		lose_reader(relay);
	if (relay->source < 0 && pending->size == 0)
		close_fd(&relay->sink);
}

void relay_watch(const struct relay *relay, struct pollfd waits[2])
{
	bool behind = relay_is_behind(relay);
	waits[0] = (struct pollfd){ .fd = behind ? -1 : relay->source, .events = POLLIN };
	waits[1] = (struct pollfd){ .fd = relay->sink, .events = behind ? POLLOUT : 0 };
}

void relay_advance(struct relay *relay, const struct pollfd waits[2])
{
	if (waits[0].revents)
		take_in(relay);
	if (waits[1].revents & POLLERR)
		lose_reader(relay);
	else if (waits[0].revents || waits[1].revents)
		give_out(relay);
}

void relay_drain(struct relay *relay)
{
	if (!relay)
		return;
	while (relay->source >= 0 && take_in(relay))
		;
	close_fd(&relay->source);
	handle_close(TAKE(relay->log));
	give_out(relay);
}

bool relay_is_behind(const struct relay *relay)
{
	return relay->pending.size > 0;
}
