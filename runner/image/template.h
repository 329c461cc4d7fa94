/* template.h - the operator's named root file systems, each with a default policy and inputs.
 *
 * Ownership: templates belong to the settings, and never change.
 * Locking:   any thread may call.
 */
#pragma once

#include "runner/sandbox/common/spec.h"

struct job_template {
	char *name;
	char *rootfs;          /* absolute: a directory or a tarball; NULL for the host's */
	struct policy *policy; /* NULL for the default; also the base of a job's own */
	bool has_own_policy;   /* false if `policy` only shows the template's root */
	struct grant *inputs;  /* of GRANT_TEMPLATE */
	size_t input_count;
	char **secrets; /* VAR@HOST[,HOST], NULL-terminated; or NULL */
};

struct templates {
	struct job_template *items;
	size_t count;
};

/* Finds a template by name. The text of an -ENOENT lists the names that exist. */
MUST_CHECK int templates_find(const struct templates *templates, const char *name,
                              const struct job_template **out_template, struct error *err);

/* The template that clients ask for by default, so it needs no entry in the settings. */
#define DEFAULT_TEMPLATE_NAME "base"

/* Returns `name`, or NULL if it is DEFAULT_TEMPLATE_NAME and the settings have no such template. */
const char *templates_effective_name(const struct templates *templates, const char *name);
