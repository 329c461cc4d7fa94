/* dns.h - the job's name server, which forwards no query.
 *
 * A granted name gets an address of 198.18.0.0/15, a range that is set aside for benchmarks and
 * routed nowhere. The address stands for that name until the job ends.
 *
 * Ownership: a server starts zeroed, and dns_server_free() frees what it holds.
 * Locking:   one thread at a time.
 */
#pragma once

#include "fs/base/buffer.h"
#include "runner/egress/reporter.h"
#include "runner/policy/network.h"

enum {
	DNS_NAMES_MAX = 65536, /* only a wildcard grants more; they get SERVFAIL and a denial */
	DNS_MESSAGE_MAX = 512, /* holds any question with its answer */
};

struct dns_server {
	json_t *indexes;    /* {name: its index in `list`} */
	struct buffer list; /* of const char *, the keys of `indexes` */

	/* The last denial that was reported. A resolver asks for two types of address, which is one
	 * lookup to the user. */
	char denied_name[HOST_SIZE];
	unsigned denied_type;
};

/* Turns the query in `message` into its response. Returns the response's size, or 0 to send
 * none. */
size_t dns_server_answer(struct dns_server *server, const struct network *network,
                         struct reporter *reporter, uint8_t message[DNS_MESSAGE_MAX], size_t size);

/* Returns the name that an address stands for, or else the address itself. */
const char *dns_server_reverse_lookup(const struct dns_server *server, const char *address);

void dns_server_free(struct dns_server *server);
