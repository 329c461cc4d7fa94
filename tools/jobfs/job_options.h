/* job_options.h - the options that describe a job or a command, as the fields of a request. */
#pragma once

#include "tools/jobfs/command.h"
#include "fs/base/wire.h"

extern const struct option_spec job_options[], exec_options[];

/* An `apply` that sets `key` to a policy file, or to a built-in policy's name. */
MUST_CHECK int option_policy(struct invocation *call, const char *key, const char *name,
                             struct error *err);

/* --input, --ro and --copy as the `grants` of a request, resolved with the caller's
 * rights. */

/* PATH[:NAME] */
MUST_CHECK int grants_add_input(json_t *grants, const char *argument, struct error *err);

MUST_CHECK int grants_add_read_only(json_t *grants, const char *path, struct error *err);

/* PATH[:DEST], where DEST is absolute in the sandbox or relative to /artifacts. */
MUST_CHECK int grants_add_copy(json_t *grants, const char *argument, struct error *err);
