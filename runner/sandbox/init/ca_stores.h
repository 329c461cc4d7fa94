/* ca_stores.h - writing the files of ca_files.h.
 *
 * `directory` is CA_STORES_PATH, opened through a writable mount that the job doesn't have.
 */
#pragma once

#include "fs/base/error.h"

/* Makes the links that stand for the stores while the job has no network. Returns 0, or -1 with
 * errno set. */
MUST_CHECK int ca_stores_link_to_host(int directory);

/* Opens a store for writing. A file stays the same file, since it may be mounted elsewhere, and a
 * link is replaced. Returns -1 with errno set on failure. */
MUST_CHECK int ca_stores_open(int directory, const char *name);

/* `file` has what the daemon sent. Where it can, this also adds the CA to a system bundle that is
 * no link, and to NSS in HOME_PATH. */
MUST_CHECK int ca_stores_fill(int directory, int file, struct error *err);
