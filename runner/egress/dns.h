/* dns.h - the job's name server, which asks nobody else.
 *
 * A granted name gets an address of 198.18.0.0/15, a range that is set aside for benchmarks and
 * routed nowhere. It stands for that name until the job ends.
 *
 * Locking: one thread at a time.
 */
#pragma once

#include "fs/base/buffer.h"
#include "runner/egress/reporter.h"
#include "runner/policy/network.h"

enum {
	DNS_NAMES_MAX = 65536, /* further ones, which take a wildcard, get SERVFAIL and a denial */
	DNS_MESSAGE_MAX = 512, /* holds any question with its answer */
};

/* A zeroed one knows no name. */
struct dns_server {
	json_t *numbers;    /* {name: its index in `list`} */
	struct buffer list; /* of const char *, the keys of `numbers` */

	/* Resolvers ask for two types of address, which is one lookup to the user. */
	char denied[HOST_SIZE];
	unsigned denied_type;
};

/* Turns the query in `message` into its answer, and returns the size of that; 0 for none. */
size_t dns_server_answer(struct dns_server *names, const struct network *network,
                         struct reporter *reporter, uint8_t message[DNS_MESSAGE_MAX], size_t size);

/* The name that an address stands for, or else the address. */
const char *dns_server_reverse_lookup(const struct dns_server *names, const char *address);

void dns_server_free(struct dns_server *names);
