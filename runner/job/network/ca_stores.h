/* ca_stores.h - a job's trusted certificates, in the formats that its clients read.
 *
 * No certificate is parsed here, since the proxy that made the job's CA isn't trusted. A function
 * that lacks memory sets `out->failed`.
 */
#pragma once

#include <jansson.h>

#include "fs/base/buffer.h"

/* Appends the files of ca_files.h. `bundle` is the result of ca_bundle_add(), and `ready` is the
 * proxy's message of that name. */
void ca_stores_encode(struct buffer *out, const struct buffer *bundle, const json_t *ready);

/* nss_database.c */

/* The parts of a self-signed certificate, each as DER. */
struct nss_certificate {
	struct buffer whole, subject, serial;
};

/* Appends a database that trusts the certificate as a CA of TLS servers. The same bytes serve as
 * cert9.db and as key4.db. */
void nss_database_encode(struct buffer *out, const struct nss_certificate *certificate);
