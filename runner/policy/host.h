/* host.h - host names and addresses, each in one spelling. Pure: nothing is looked up. */
#pragma once

#include <netinet/in.h>

#include "fs/base/error.h"

enum {
	HOST_SIZE = 254, /* the longest name, and a NUL */
};

/* Lower case, with no final dot; an address as inet_ntop() writes it, with no brackets, and
 * IPv4 in IPv6 as IPv4. -EINVAL for anything else, such as 0x7f.1, which only some resolvers take
 * for an address. `text` has no port. */
MUST_CHECK int host_normalize(const char *text, char out_host[HOST_SIZE], struct error *err);

/* As host_normalize(), and the first label may have a wildcard. */
MUST_CHECK int host_normalize_pattern(const char *text, char out_pattern[HOST_SIZE],
                                      struct error *err);

/* Whether `pattern` matches `host`; if that is a pattern too, all that it matches. Both are
 * normalized. No wildcard matches an address. */
bool host_matches(const char *pattern, const char *host);

/* False for a name. IPv4 is given as ::ffff:a.b.c.d, here and below. */
bool host_address(const char *host, struct in6_addr *out_address);

/* False unless it is IPv4 or IPv6. */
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
	unsigned bits; /* of 128 */
};

/* An address or a CIDR. One that has a loopback, link-local or unspecified address is refused. */
MUST_CHECK int address_range_parse(const char *text, struct address_range *out_range,
                                   struct error *err);
bool address_range_contains(const struct address_range *range, const struct in6_addr *address);
