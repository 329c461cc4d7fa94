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

	/* These are as in struct job_spec. A request can't change the first three. */
	char *image, *user;
	enum spec_choice writable_root;
	char *artifacts_dir;
	char **env;

	char **tenants; /* who may use it, NULL-terminated; NULL for every tenant */
};

struct templates {
	struct job_template *items;
	size_t count;
};

/* Finds a template by name. The text of an -ENOENT lists the names that exist. */
MUST_CHECK int templates_find(const struct templates *templates, const char *name,
                              const struct job_template **out_template, struct error *err);

/* As templates_find(), among the templates that a tenant may use. */
MUST_CHECK int templates_find_for(const struct templates *templates, const char *tenant,
                                  const char *name, const struct job_template **out_template,
                                  struct error *err);

/* The template that clients ask for by default, so it needs no entry in the settings. */
#define DEFAULT_TEMPLATE_NAME "base"

/* Returns `name`, or NULL if it is DEFAULT_TEMPLATE_NAME and the settings have no such template. */
const char *templates_effective_name(const struct templates *templates, const char *name);
