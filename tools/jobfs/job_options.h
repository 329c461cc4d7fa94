/* job_options.h - the options that describe a job, which come from the tables of runner/spec, and
 * those that describe one command. The options that name the caller's own files and variables are
 * resolved here, with the caller's rights.
 */
#pragma once

#include "tools/jobfs/command.h"

/* Returns the table of job options. It is built on first use, so only the main thread may call. */
const struct option_spec *job_options(void);
extern const struct option_spec exec_options[];

/* Replaces `source` with the policy file `name`. If there is no such file and the name has no '/',
 * it is taken for the name of a built-in policy. */
MUST_CHECK int policy_source_read(const char *name, struct policy_source *source,
                                  struct error *err);

/* grants.c: each adds to the specification's grants. */

/* --input PATH[:NAME] */
MUST_CHECK int grants_add_input(struct job_spec *spec, const char *argument, struct error *err);

/* --ro PATH */
MUST_CHECK int grants_add_read_only(struct job_spec *spec, const char *path, struct error *err);

/* --copy PATH[:DEST], where DEST is absolute in the sandbox or relative to /artifacts. */
MUST_CHECK int grants_add_copy(struct job_spec *spec, const char *argument, struct error *err);
