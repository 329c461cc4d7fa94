/* instance.h - telling a copy of a store, such as a restored backup, from the store itself.
 *
 * jobs.db records the birth time of the empty file `instance`, which no copy can preserve. That
 * file is replaced at every start and after every backup, so an older jobs.db that is put back into
 * the same directory doesn't match it either. upkeep.h says what follows for a copy's jobs.
 */
#pragma once

#include "fs/store/db.h"
#include "fs/store/store.h"

/* Sets the store's `restored_upto`, and renews the file. Before the committer starts. */
MUST_CHECK int instance_open(struct store *store, struct error *err);

/* Replaces the file and records the new one. `context` is the store. A failure or a crash leaves
 * the store with the identity that it had. */
db_work instance_renew;
