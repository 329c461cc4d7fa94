/* host.h - host names and addresses, each in one canonical form. Nothing is looked up, and any
 * thread may call. */
#pragma once

#include <netinet/in.h>

#include "fs/base/error.h"

enum {
	HOST_SIZE = 254, /* the longest name, and a NUL */
};

/* Gives a name in lower case with no final dot, and an address as inet_ntop() writes it, with no
 * brackets. An IPv4-mapped address becomes IPv4. Fails with -EINVAL for anything else, such as
 * 0x7f.1, which only some resolvers take for an address. `text` has no port. */
MUST_CHECK int host_normalize(const char *text, char out_host[HOST_SIZE], struct error *err);

/* As host_normalize(), and the first label may have a wildcard. */
MUST_CHECK int host_normalize_pattern(const char *text, char out_pattern[HOST_SIZE],
                                      struct error *err);

/* Whether `pattern` matches `host` or, if `host` is a pattern too, all that `host` matches. Both
 * are normalized. No wildcard matches an address. */
bool host_matches(const char *pattern, const char *host);

/* Parses an address, and returns false for a name. Here and below, IPv4 is held as
 * ::ffff:a.b.c.d. */
bool host_address(const char *host, struct in6_addr *out_address);

/* Returns false unless the address is IPv4 or IPv6. */
bool address_from_socket(const struct sockaddr *address, struct in6_addr *out_address);
void address_format(const struct in6_addr *address, char out_host[HOST_SIZE]);

enum address_scope {
	ADDRESS_PUBLIC,
	ADDRESS_PRIVATE,
	ADDRESS_FORBIDDEN, /* loopback, link-local, unspecified, multicast, a cloud's metadata */
};

enum address_scope address_scope(const struct in6_addr *address);

struct address_range {
	struct in6_addr first;
	unsigned bits; /* the prefix's length, out of 128 */
};

/* Parses an address or a CIDR range. Refuses a range that has a loopback, link-local or unspecified
 * address. */
MUST_CHECK int address_range_parse(const char *text, struct address_range *out_range,
                                   struct error *err);
bool address_range_contains(const struct address_range *range, const struct in6_addr *address);
