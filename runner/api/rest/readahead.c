/* readahead.c - a body source that reads another on a thread of its own, so that one core reads
 * while another sends. */
#include "runner/api/rest/internal.h"

#include <stdatomic.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/lock.h"

#define READAHEAD_SIZE_MIN (4 * MIB)

enum {
	BLOCKS = 8,
	/* Bounds the memory of all read-aheads. With this many, no core is idle anyway. */
	READERS_MAX = 16,
};

static atomic_uint readers;

/* A ring of blocks, where block n is at n % BLOCKS. The blocks from `sent` up to `filled` belong to
 * the sending thread, and the rest to the reading thread. */
struct readahead_ring {
	struct http_body_source source;
	pthread_t reader;
	MUTEX(RANK_READAHEAD) lock; /* Guards `filled`, `sent` and `is_closing`. */
	pthread_cond_t changed;
	size_t filled, sent;
	bool is_closing;
	size_t taken;            /* The bytes of block `sent` that are sent already. */
	ssize_t results[BLOCKS]; /* What each read returned. The last is 0 or a failure. */
	struct error failure;
	char blocks[];
};

static char *block_at(struct readahead_ring *ring, size_t number)
{
	return ring->blocks + number % BLOCKS * ring->source.block;
}

/* Once the ring is full, waits until half of it is free, so as to be woken less often. */
static bool wait_for_free_block(struct readahead_ring *ring)
{
	HOLD(&ring->lock);
	if (ring->filled - ring->sent == BLOCKS)
		while (!ring->is_closing && ring->filled - ring->sent > BLOCKS / 2)
			cond_wait(&ring->changed, &ring->lock);
	return !ring->is_closing;
}

static void *fill(void *argument)
{
	struct readahead_ring *ring = argument;
	const struct http_body_source *source = &ring->source;
	pthread_setname_np(pthread_self(), "read-ahead");
	for (ssize_t got = 1; got > 0 && wait_for_free_block(ring);) {
		got = source->read(source->context, block_at(ring, ring->filled), source->block,
		                   &ring->failure);
		HOLD(&ring->lock);
		ring->results[ring->filled++ % BLOCKS] = got;
		pthread_cond_signal(&ring->changed);
	}
	return NULL;
}

static ssize_t wait_for_filled_block(struct readahead_ring *ring)
{
	HOLD(&ring->lock);
	while (ring->sent == ring->filled)
		cond_wait(&ring->changed, &ring->lock);
	return ring->results[ring->sent % BLOCKS];
}

static void release_block(struct readahead_ring *ring)
{
	HOLD(&ring->lock);
	ring->taken = 0;
	if (ring->filled - ++ring->sent == BLOCKS / 2)
		pthread_cond_signal(&ring->changed);
}

static ssize_t readahead_read(void *context, void *bytes, size_t size, struct error *err)
{
	struct readahead_ring *ring = context;
	ssize_t got = wait_for_filled_block(ring);
	if (got <= 0)
		return got < 0 ? error_msg(err, (int)-got, "%s", ring->failure.text) : 0;
	size = MIN(size, (size_t)got - ring->taken);
	memcpy(bytes, block_at(ring, ring->sent) + ring->taken, size);
	ring->taken += size;
	if (ring->taken == (size_t)got)
		release_block(ring);
	return (ssize_t)size;
}

static void stop_reader(struct readahead_ring *ring)
{
	HOLD(&ring->lock);
	ring->is_closing = true;
	pthread_cond_signal(&ring->changed);
}

static void readahead_close(void *context)
{
	AUTO_FREE struct readahead_ring *ring = context;
	stop_reader(ring);
	pthread_join(ring->reader, NULL);
	ring->source.close(ring->source.context);
	readers--;
}

static struct readahead_ring *readahead_start(struct http_body_source source)
{
	AUTO_FREE struct readahead_ring *ring = malloc(sizeof(*ring) + BLOCKS * source.block);
	if (!ring)
		return NULL;
	*ring = (struct readahead_ring){ source };
	return pthread_create(&ring->reader, NULL, fill, ring) == 0 ? TAKE(ring) : NULL;
}

struct http_body_source readahead_wrap(struct http_body_source source)
{
	if (source.size < READAHEAD_SIZE_MIN)
		return source;
	struct readahead_ring *ring = readers++ < READERS_MAX ? readahead_start(source) : NULL;
	if (ring)
		return (struct http_body_source){ ring, source.size, source.block, readahead_read,
			                          readahead_close };
	readers--;
	return source;
}
