/* schema.h - opening jobs.db for writing: its format version, and its tables on first use. */
#pragma once

#include "fs/store/db.h"

/* Refuses, and leaves exactly as it is, a file that isn't ours or has a newer format. */
MUST_CHECK int schema_open(const char *path, struct db **out_db, struct error *err);

/* The same verdict as far as the file's header gives it. Not while this process has the file
 * open: closing any descriptor of a file drops the process's locks on it. */
MUST_CHECK int schema_check(const char *path, struct error *err);
