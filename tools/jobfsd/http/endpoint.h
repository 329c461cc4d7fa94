/* endpoint.h - where a listener is, and the certificate it shows. No call has a side effect. */
#pragma once

#include <netdb.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"

#define DEFAULT_LISTEN "127.0.0.1:8750"

struct listen_address {
	char host[NI_MAXHOST];
	char port[sizeof("65535")];
};

/* HOST:PORT, where an IPv6 address is in brackets; or for loopback, :PORT or PORT. */
MUST_CHECK int listen_address_parse(const char *text, struct listen_address *out_address,
                                    struct error *err);

/* Two texts in PEM form: a certificate, which its chain may follow, and its key. */
MUST_CHECK int tls_pair_check(const char *certificate, const char *key, struct error *err);
