#include "runner/api/rest/internal.h"

#include <stdatomic.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/lock.h"

#define WORTH_FROM (4 * MIB)

enum {
	BLOCKS = 8,
	READERS_MAX = 16, /* which bounds their memory; by then no core is idle anyway */
};

static atomic_uint readers;

/* Block n is at n % BLOCKS. Those from `sent` up to `filled` are the sender's, the rest the
 * reader's. */
struct ahead {
	struct http_body_source source;
	pthread_t reader;
	MUTEX(RANK_READAHEAD) lock; /* for the next three */
	pthread_cond_t changed;
	size_t filled, sent;
	bool is_closing;
	size_t taken;            /* of block `sent` */
	ssize_t results[BLOCKS]; /* of the source's reads; the last is 0 or a failure */
	struct error failure;
	char blocks[];
};

static char *block_at(struct ahead *ahead, size_t number)
{
	return ahead->blocks + number % BLOCKS * ahead->source.block;
}

/* Once it has had to wait, it waits for half of the blocks, and so is woken less often. */
static bool await_room(struct ahead *ahead)
{
	HOLD(&ahead->lock);
	if (ahead->filled - ahead->sent == BLOCKS)
		while (!ahead->is_closing && ahead->filled - ahead->sent > BLOCKS / 2)
			cond_wait(&ahead->changed, &ahead->lock);
	return !ahead->is_closing;
}

static void *fill(void *argument)
{
	struct ahead *ahead = argument;
	const struct http_body_source *source = &ahead->source;
	pthread_setname_np(pthread_self(), "read-ahead");
	for (ssize_t got = 1; got > 0 && await_room(ahead);) {
		got = source->read(source->context, block_at(ahead, ahead->filled), source->block,
		                   &ahead->failure);
		HOLD(&ahead->lock);
		ahead->results[ahead->filled++ % BLOCKS] = got;
		pthread_cond_signal(&ahead->changed);
	}
	return NULL;
}

static ssize_t await_block(struct ahead *ahead)
{
	HOLD(&ahead->lock);
	while (ahead->sent == ahead->filled)
		cond_wait(&ahead->changed, &ahead->lock);
	return ahead->results[ahead->sent % BLOCKS];
}

static void pass_block(struct ahead *ahead)
{
	HOLD(&ahead->lock);
	ahead->taken = 0;
	if (ahead->filled - ++ahead->sent == BLOCKS / 2)
		pthread_cond_signal(&ahead->changed);
}

static ssize_t ahead_read(void *context, void *bytes, size_t size, struct error *err)
{
	struct ahead *ahead = context;
	ssize_t got = await_block(ahead);
	if (got <= 0)
		return got < 0 ? error_msg(err, (int)-got, "%s", ahead->failure.text) : 0;
	size = MIN(size, (size_t)got - ahead->taken);
	memcpy(bytes, block_at(ahead, ahead->sent) + ahead->taken, size);
	ahead->taken += size;
	if (ahead->taken == (size_t)got)
		pass_block(ahead);
	return (ssize_t)size;
}

static void stop_reader(struct ahead *ahead)
{
	HOLD(&ahead->lock);
	ahead->is_closing = true;
	pthread_cond_signal(&ahead->changed);
}

static void ahead_close(void *context)
{
	AUTO_FREE struct ahead *ahead = context;
	stop_reader(ahead);
	pthread_join(ahead->reader, NULL);
	ahead->source.close(ahead->source.context);
	readers--;
}

static struct ahead *ahead_start(struct http_body_source source)
{
	AUTO_FREE struct ahead *ahead = malloc(sizeof(*ahead) + BLOCKS * source.block);
	if (!ahead)
		return NULL;
	*ahead = (struct ahead){ source };
	return pthread_create(&ahead->reader, NULL, fill, ahead) == 0 ? TAKE(ahead) : NULL;
}

struct http_body_source readahead_wrap(struct http_body_source source)
{
	if (source.size < WORTH_FROM)
		return source;
	struct ahead *ahead = readers++ < READERS_MAX ? ahead_start(source) : NULL;
	if (ahead)
		return (struct http_body_source){ ahead, source.size, source.block, ahead_read,
			                          ahead_close };
	readers--;
	return source;
}
