/* ca_stores.h - writing the certificates that a job's clients trust, once it has network. */
#pragma once

#include "fs/base/error.h"

/* `file` is from the daemon, and `ca_bundle` is the mount plan's. */
MUST_CHECK int ca_stores_fill(int ca_bundle, int file, struct error *err);
