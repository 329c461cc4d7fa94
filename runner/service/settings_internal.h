/* settings_internal.h - the settings while they are read. A `target` is a struct draft. */
#pragma once

#include "runner/policy/schema.h"
#include "runner/service/settings.h"

/* A template while it is read. */
struct template_draft {
	char *name, *rootfs, *policy, **inputs, **secrets;
};

struct draft {
	struct settings settings;
	const char *store_path;
	struct template_draft template;
};

/* settings.c */
int parse_text(const char *text, void *field, struct error *err);

/* settings_templates.c */
extern const struct schema_key template_keys[];
int parse_default_policy(const char *text, void *target, struct error *err);
int begin_template(const char *name, void *target, struct error *err);
int finish_template(void *target, struct error *err);
void free_template_draft(struct template_draft *template);
void free_template(struct job_template *template);
