/* failure_causes.h - what init can tell of a command that has failed: whether scratch is full, and
 * whether the network was tried in a sandbox that has none.
 *
 * Nothing is intercepted. The kernel counts the packets that have no route, and refuses a DNS query
 * with an ICMP message, which waits on a socket until a command fails or the next one starts.
 *
 * Ownership: a `struct network_attempts` lasts as long as init does.
 */
#pragma once

#include <stdint.h>

enum failure_cause {
	FAILURE_SCRATCH_BYTES = 1 << 0,
	FAILURE_SCRATCH_FILES = 1 << 1,
	FAILURE_NO_NETWORK = 1 << 2,
};

struct network_attempts {
	int icmp; /* a raw socket, or -1 */
	uint64_t dns_queries;
};

/* Needs CAP_NET_RAW over the network namespace. If that fails, DNS queries aren't counted. */
struct network_attempts network_attempts_watch(void);

/* How often any process of the sandbox has tried to reach the network. `proc` is its /proc. */
uint64_t network_attempts_count(struct network_attempts *attempts, int proc);

/* Returns bits of enum failure_cause. `count_at_start` is from network_attempts_count(). */
unsigned failure_causes_find(struct network_attempts *attempts, int proc, uint64_t count_at_start);
