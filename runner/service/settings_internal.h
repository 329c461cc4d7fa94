/* settings_internal.h - what the files that read config.yaml share. Each `target` below is a
 * struct settings_builder. */
#pragma once

#include "runner/policy/schema.h"
#include "runner/service/settings.h"

/* The template that is being read, as the file spells it. */
struct template_builder {
	struct job_template values; /* the keys that need no further work */
	char *policy, **inputs;
	json_t *env;
	struct job_limits limits; /* 0 for those of its policy */
};

struct settings_builder {
	struct settings settings;
	const char *store_path;
	struct template_builder template;
};

/* The parser of each unit in the table of limits. */
#define PARSE_SIZE schema_size
#define PARSE_COUNT schema_count
#define PARSE_CPUS schema_cpus
#define PARSE_DURATION settings_parse_period

/* settings.c */
int settings_parse_period(const char *text, void *field, struct error *err);
int settings_parse_text(const char *text, void *field, struct error *err);

/* settings_templates.c */
extern const struct schema_key settings_template_keys[];
int settings_parse_default_policy(const char *text, void *target, struct error *err);
int settings_begin_template(const char *name, void *target, struct error *err);
int settings_finish_template(void *target, struct error *err);
void settings_free_template_builder(struct template_builder *template);
void settings_free_template(struct job_template *template);
