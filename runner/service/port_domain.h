/* port_domain.h - PORT-TOKEN.DOMAIN, the host name of a job's port. No call has a side effect. */
#pragma once

#include "fs/tree/catalog.h"
#include "runner/policy/host.h"

/* The setting port_domain. */
struct port_domain {
	char name[HOST_SIZE];
	/* The scheme and port by which clients reach the daemon through a proxy. With no scheme,
	 * both are the listener's. */
	char scheme[sizeof("https")];
	uint16_t port; /* 0 for the scheme's own */
};

#define DEFAULT_PORT_DOMAIN "localhost"

/* Parses NAME, or http[s]://NAME[:PORT]. */
MUST_CHECK int port_domain_parse(const char *text, struct port_domain *out_domain,
                                 struct error *err);

/* The parts that the URLs of all ports have in common. */
struct port_origin {
	const char *scheme;
	char authority[HOST_SIZE + sizeof(":65535")]; /* after the first label and its dot */
};

struct port_origin port_origin_of(const struct port_domain *domain, bool listens_in_tls,
                                  uint16_t listens_on);

struct port_name {
	uint64_t number;
	char token[2 * TOKEN_BYTES + 1]; /* "" if it has the wrong form */
};

/* Whether a Host header, which may be NULL, has the form of a port's name, even if with a wrong
 * number or token. */
bool port_name_parse(const struct port_domain *domain, const char *host,
                     struct port_name *out_name);

/* Whether a browser may let the page of a port set a cookie for that Host. */
bool port_domain_shares_cookies(const struct port_domain *domain, const char *host);
