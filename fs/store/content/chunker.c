/* Content-defined chunking: chunker_cut(), which chunk.h describes. */
#include "fs/store/content/chunk.h"

#include <pthread.h>

/* A gear hash: each byte shifts the hash left and adds its own random number, so a byte's
 * influence ends after 64 more. A cut is where the top 16 bits are zero. */
enum {
	WINDOW = 64
};
#define CUT_BELOW ((uint64_t)1 << 48)

static uint64_t gear[256];

/* SplitMix64 from seed 0. */
static void fill_gear(void)
{
	uint64_t state = 0;
	for (size_t i = 0; i < ARRAY_SIZE(gear); i++) {
		uint64_t value = state += 0x9e3779b97f4a7c15ULL;
		value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9ULL;
		value = (value ^ (value >> 27)) * 0x94d049bb133111ebULL;
		gear[i] = value ^ (value >> 31);
	}
}

size_t chunker_cut(const unsigned char *data, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (size <= CHUNK_MIN)
		return size;
	pthread_once(&once, fill_gear);

	uint64_t hash = 0;
	for (size_t at = CHUNK_MIN - WINDOW; at < CHUNK_MIN; at++)
		hash = (hash << 1) + gear[data[at]];
	size_t end = MIN(size, CHUNK_MAX);
#pragma GCC unroll 4
	for (size_t at = CHUNK_MIN; at < end; at++) {
		if (hash < CUT_BELOW)
			return at;
		hash = (hash << 1) + gear[data[at]];
	}
	return end;
}
