#include "fs/artifact/sniffer.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/base/child.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"

#define PROGRAM "jobfs-sniffer"

/* The process limits its own CPU time. This timeout is for one that was stopped or taken over. */
#define ANSWER_TIMEOUT (10 * SECOND)

enum {
	/* Several, so that a job whose files stall libmagic delays no other. */
	PROCESSES_MAX = 4
};

struct sniffer {
	MUTEX(RANK_SNIFFER) lock; /* Guards `taken`. */
	pthread_cond_t returned;
	bool taken[PROCESSES_MAX];
	struct child processes[PROCESSES_MAX];
};

struct sniffer *sniffer_new(void)
{
	struct sniffer *sniffer = malloc(sizeof(*sniffer));
	if (sniffer)
		*sniffer = (struct sniffer){ 0 };
	return sniffer;
}

void sniffer_free(struct sniffer *sniffer)
{
	for (size_t i = 0; sniffer && i < PROCESSES_MAX; i++)
		child_end(&sniffer->processes[i]);
	free(sniffer);
}

static size_t take_process(struct sniffer *sniffer)
{
	HOLD(&sniffer->lock);
	for (;; cond_wait(&sniffer->returned, &sniffer->lock))
		for (size_t i = 0; i < PROCESSES_MAX; i++)
			if (!sniffer->taken[i]) {
				sniffer->taken[i] = true;
				return i;
			}
}

static void return_process(struct sniffer *sniffer, size_t index)
{
	HOLD(&sniffer->lock);
	sniffer->taken[index] = false;
	pthread_cond_signal(&sniffer->returned);
}

/* Receives the next packet, as a string. */
static bool receive(const struct child *process, char *text, size_t capacity)
{
	int64_t deadline = clock_steady() + ANSWER_TIMEOUT;
	struct pollfd answer = { .fd = process->socket, .events = POLLIN };
	if (TEMP_FAILURE_RETRY(poll(&answer, 1, clock_poll_timeout(deadline))) <= 0)
		return false;
	ssize_t size = recv(process->socket, text, capacity - 1, MSG_DONTWAIT);
	if (size > 0)
		text[size] = '\0';
	return size > 0;
}

static int start_process(struct child *process, struct error *err)
{
	int rc = child_start(PROGRAM, SOCK_SEQPACKET, process, err);
	if (rc < 0)
		return rc;
	char first_message[512] = "it ended without a word";
	if (receive(process, first_message, sizeof(first_message)) &&
	    strcmp(first_message, SNIFFER_READY) == 0)
		return 0;
	child_end(process);
	return error_msg(err, EIO, "start " PROGRAM ": %s", first_message);
}

static bool is_mime_type(const char *text)
{
	static const char token[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.+-_";
	size_t type = strspn(text, token);
	if (type == 0 || text[type] != '/')
		return false;
	size_t subtype = strspn(text + type + 1, token);
	return subtype > 0 && text[type + 1 + subtype] == '\0';
}

/* Ends a process that doesn't answer. */
static bool query_process(struct child *process, const void *bytes, size_t size,
                          struct mime_type *type)
{
	if (send(process->socket, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT) == (ssize_t)size &&
	    receive(process, type->text, sizeof(type->text)))
		return true;
	child_end(process);
	return false;
}

static int examine(struct child *process, const void *bytes, size_t size,
                   struct mime_type *out_type, struct error *err)
{
	/* Only the failure of a new process is blamed on the bytes: an old one may have died of
	 * anything. */
	struct mime_type type;
	bool answered = process->pid != 0 && query_process(process, bytes, size, &type);
	if (!answered) {
		int rc = start_process(process, err);
		if (rc < 0)
			return rc;
		answered = query_process(process, bytes, size, &type);
	}
	*out_type = answered && is_mime_type(type.text) ? type : (struct mime_type){ MIME_UNKNOWN };
	return 0;
}

int sniffer_examine(struct sniffer *sniffer, const void *bytes, size_t size,
                    struct mime_type *out_type, struct error *err)
{
	if (size == 0) {
		*out_type = (struct mime_type){ "text/plain" };
		return 0;
	}
	size_t index = take_process(sniffer);
	int rc = examine(&sniffer->processes[index], bytes, MIN(size, SNIFF_BYTES), out_type, err);
	return_process(sniffer, index);
	return rc;
}
