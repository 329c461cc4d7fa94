/* settings_templates.c - the settings that a job starts from: templates, and the default policy. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/path.h"
#include "fs/base/wire.h"
#include "runner/job/network/secret.h"
#include "runner/service/settings_internal.h"

static void free_grant(struct grant *grant)
{
	free((char *)grant->source);
	free((char *)grant->target);
}

/* Reads the policy file `name` on top of `base`. Returns 1 if there is no such file, and `name` was
 * taken for a built-in policy. */
static int load_policy(const char *name, const char *store_path, const struct policy *base,
                       struct policy **out_policy, struct error *err)
{
	AUTO_BUFFER struct buffer path = { 0 }, text = { 0 };
	if (*name != '/')
		buffer_printf(&path, "%s/", store_path);
	if (!buffer_printf(&path, "%s", name))
		return error_oom(err);
	int rc = io_read_file(AT_FDCWD, path.data, POLICY_BYTES_MAX, &text, err);
	if (rc == -ENOENT && !strchr(name, '/'))
		return policy_choose(name, NULL, base, out_policy, err) ?: 1;
	if (rc < 0)
		return rc;
	return policy_parse(path.data, buffer_text(&text), text.size, base, out_policy, err);
}

static void replace_policy(struct policy **place, struct policy *policy)
{
	policy_free(*place);
	*place = policy;
}

int settings_parse_default_policy(const char *text, void *target, struct error *err)
{
	struct settings_builder *builder = target;
	struct policy *policy = NULL;
	int rc = load_policy(text, builder->store_path, builder->settings.default_policy, &policy,
	                     err);
	if (rc >= 0)
		replace_policy(&builder->settings.default_policy, policy);
	return MIN(rc, 0);
}

/* A template's own root file system is meant to be used whole, so this makes all of it readable.
 * Only a policy file overrides that. */
static int show_whole_root(struct job_template *template, const struct policy *base,
                           struct error *err)
{
	static const char text[] = "version: 1\nfilesystem_policy: {read_only: [/]}\n";
	if (!template->rootfs)
		return 0;
	struct policy *policy = NULL;
	int rc = policy_parse("rootfs", text, strlen(text), template->policy ?: base, &policy, err);
	if (rc == 0)
		replace_policy(&template->policy, policy);
	return rc;
}

static int resolve_template_policy(const struct settings_builder *builder,
                                   struct job_template *template, struct error *err)
{
	const struct policy *base = builder->settings.default_policy;
	int rc = show_whole_root(template, base, err);
	if (rc < 0 || !builder->template.policy)
		return rc;
	struct policy *policy = NULL;
	rc = load_policy(builder->template.policy, builder->store_path, template->policy ?: base,
	                 &policy, err);
	if (rc < 0)
		return error_wrap(err, rc, "policy");
	replace_policy(&template->policy, policy);
	return rc == 1 ? show_whole_root(template, base, err) : 0;
}

/* Parses PATH[:NAME]. A path with a colon in its last part needs a NAME. */
static int parse_input(const char *text, struct grant *grant, struct error *err)
{
	const char *colon = strrchr(text, ':');
	bool named = colon && !strchr(colon, '/');
	AUTO_FREE char *path = strndup(text, named ? (size_t)(colon - text) : strlen(text));
	char *source = NULL, *target = NULL;
	int rc = path ? schema_path(path, &source, err) : error_oom(err);
	if (rc < 0)
		return rc;
	*grant = (struct grant){ .source = source, .kind = GRANT_TEMPLATE };
	const char *name = named ? colon + 1 : basename(source);
	if (!path_is_name(name))
		return error_msg(err, EINVAL,
		                 "'%.200s' needs a name of 1 to %d bytes, as in PATH:NAME", text,
		                 NAME_MAX);
	if (asprintf(&target, "/inputs/%s", name) < 0)
		return error_oom(err);
	grant->target = target;
	return 0;
}

static int check_input(const char *text, void *field, struct error *err)
{
	struct grant grant = { 0 };
	int rc = parse_input(text, &grant, err);
	free_grant(&grant);
	return rc < 0 ? rc : settings_parse_text(text, field, err);
}

static int check_secret(const char *text, void *field, struct error *err)
{
	return secret_check_binding(text, err) ?: settings_parse_text(text, field, err);
}

static int add_template_inputs(char *const *texts, struct job_template *template, struct error *err)
{
	for (; texts && *texts; texts++) {
		size_t count = template->input_count;
		struct grant *inputs = reallocarray(template->inputs, count + 1, sizeof(*inputs));
		if (!inputs)
			return error_oom(err);
		template->inputs = inputs;
		inputs[template->input_count++] = (struct grant){ 0 };
		int rc = parse_input(*texts, &inputs[count], err);
		if (rc < 0)
			return rc;
		for (size_t i = 0; i < count; i++)
			if (strcmp(inputs[i].target, inputs[count].target) == 0)
				return error_msg(err, EEXIST,
				                 "two inputs would both be '%s': rename one with "
				                 "PATH:NAME",
				                 inputs[i].target);
	}
	return 0;
}

static int parse_choice(const char *text, void *field, struct error *err)
{
	bool is_yes = false;
	int rc = schema_bool(text, &is_yes, err);
	*(enum spec_choice *)field = is_yes ? CHOICE_YES : CHOICE_NO;
	return rc;
}

static int parse_user(const char *text, void *field, struct error *err)
{
	return user_check(text, err) ?: settings_parse_text(text, field, err);
}

static int parse_artifacts_dir(const char *text, void *field, struct error *err)
{
	return artifacts_dir_parse(text, field, err);
}

static int parse_tenant(const char *text, void *field, struct error *err)
{
	return id_check("tenant name", text, err) ?: settings_parse_text(text, field, err);
}

static int parse_value(const char *text, json_t **out_value, struct error *err)
{
	*out_value = json_string(text);
	return *out_value ? 0 : error_oom(err);
}

static int parse_variable_name(const char *text, json_t **out_value, struct error *err)
{
	if (!*text || strchr(text, '='))
		return error_msg(err, EINVAL, "'%.100s' isn't a variable's name: write NAME: VALUE",
		                 text);
	return parse_value(text, out_value, err);
}

static int add_template_env(json_t *env, struct job_template *template, struct error *err)
{
	const char *name;
	const json_t *value;
	json_object_foreach (env, name, value) {
		AUTO_BUFFER struct buffer pair = { 0 };
		if (!buffer_printf(&pair, "%s=%s", name, json_string_value(value) ?: ""))
			return error_oom(err);
		int rc = vector_append(&template->env, pair.data, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* A template's limits replace those of its policy. */
static int apply_template_limits(const struct settings_builder *builder,
                                 struct job_template *template, struct error *err)
{
	const struct policy *base = template->policy ?: builder->settings.default_policy;
	struct limit_overrides overrides = { 0 };
	bool has_any = false;
	EACH_LIMIT (limit) {
		uint64_t value = limit_get(&builder->template.limits, limit);
		int rc = value ? limit_override(&overrides, limit, value, err) : 0;
		if (rc < 0)
			return error_wrap(err, rc, "limits: %s", limit->key);
		has_any |= value != 0;
	}
	if (!has_any)
		return 0;
	struct job_limits limits =
		job_limits_resolve(&base->limits, &overrides, &(struct job_limits){ 0 });
	struct policy *policy = NULL;
	int rc = policy_with_limits(base, &limits, &policy, err);
	if (rc == 0)
		replace_policy(&template->policy, policy);
	template->has_own_policy = true;
	return rc;
}

static int check_template_root(const struct job_template *template, struct error *err)
{
	if (template->rootfs && template->image)
		return error_msg(err, EINVAL, "choose 'rootfs' or 'image', not both");
	if (template->rootfs && template->writable_root == CHOICE_YES)
		return error_msg(err, EINVAL,
		                 "a 'rootfs' is read-only: for 'writable_root', make it an 'image' "
		                 "with `jobfs image import`");
	return 0;
}

void settings_free_template_builder(struct template_builder *template)
{
	settings_free_template(&template->values);
	free(template->policy);
	wire_vector_free(template->inputs);
	json_decref(template->env);
	*template = (struct template_builder){ 0 };
}

int settings_begin_template(const char *name, void *target, struct error *err)
{
	struct settings_builder *builder = target;
	settings_free_template_builder(&builder->template);
	int rc = id_check("template name", name, err);
	return rc < 0 ? rc : settings_parse_text(name, &builder->template.values.name, err);
}

int settings_finish_template(void *target, struct error *err)
{
	struct settings_builder *builder = target;
	struct templates *templates = &builder->settings.templates;
	struct job_template *items =
		reallocarray(templates->items, templates->count + 1, sizeof(*items));
	if (!items)
		return error_oom(err);
	templates->items = items;
	struct job_template *template = &items[templates->count++];
	*template = builder->template.values;
	builder->template.values = (struct job_template){ 0 };
	template->has_own_policy = builder->template.policy != NULL;
	if (template->rootfs && strcmp(template->rootfs, "/") == 0)
		free(TAKE(template->rootfs));
	int rc = check_template_root(template, err)
	                 ?: add_template_env(builder->template.env, template, err);
	if (rc < 0)
		return rc;
	rc = add_template_inputs(builder->template.inputs, template, err)
	             ?: resolve_template_policy(builder, template, err);
	return rc < 0 ? rc : apply_template_limits(builder, template, err);
}

#define FIELD(name) offsetof(struct settings_builder, template.name)
#define LIMIT_KEY(member, key, unit, ...) { key, FIELD(limits.member), .parse = PARSE_##unit },

static const struct schema_key limits_keys[] = { JOB_LIMIT_TABLE(LIMIT_KEY){ 0 } };

static const struct shape value_shape = { .parse = parse_value, .commas = COMMAS_ANYWHERE };
static const struct shape env_shape = { .named = &value_shape, .parse_name = parse_variable_name };

const struct schema_key settings_template_keys[] = {
	{ "image", FIELD(values.image), .parse = settings_parse_text },
	{ "rootfs", FIELD(values.rootfs), .parse = schema_path },
	{ "writable_root", FIELD(values.writable_root), .parse = parse_choice },
	{ "user", FIELD(values.user), .parse = parse_user },
	{ "artifacts_dir", FIELD(values.artifacts_dir), .parse = parse_artifacts_dir },
	{ "policy", FIELD(policy), .parse = settings_parse_text },
	{ "limits", .keys = limits_keys },
	{ "inputs", FIELD(inputs), .parse_item = check_input },
	{ "env", FIELD(env), .shape = &env_shape },
	{ "secrets", FIELD(values.secrets), .parse_item = check_secret, .commas = COMMAS_ANYWHERE },
	{ "tenants", FIELD(values.tenants), .parse_item = parse_tenant },
	{ 0 },
};

void settings_free_template(struct job_template *template)
{
	free(template->name);
	free(template->rootfs);
	policy_free(template->policy);
	for (size_t i = 0; i < template->input_count; i++)
		free_grant(&template->inputs[i]);
	free(template->inputs);
	wire_vector_free(template->secrets);
	free(template->image);
	free(template->user);
	free(template->artifacts_dir);
	wire_vector_free(template->env);
	wire_vector_free(template->tenants);
}
