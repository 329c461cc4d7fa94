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

void settings_free_template_builder(struct template_builder *template)
{
	free(template->name);
	free(template->rootfs);
	free(template->policy);
	wire_vector_free(template->inputs);
	wire_vector_free(template->secrets);
	*template = (struct template_builder){ 0 };
}

int settings_begin_template(const char *name, void *target, struct error *err)
{
	struct settings_builder *builder = target;
	settings_free_template_builder(&builder->template);
	int rc = id_check("template name", name, err);
	return rc < 0 ? rc : settings_parse_text(name, &builder->template.name, err);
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
	*template = (struct job_template){ .name = TAKE(builder->template.name),
		                           .secrets = TAKE(builder->template.secrets),
		                           .has_own_policy = builder->template.policy != NULL };
	if (builder->template.rootfs && strcmp(builder->template.rootfs, "/") != 0)
		template->rootfs = TAKE(builder->template.rootfs);
	int rc = add_template_inputs(builder->template.inputs, template, err);
	return rc < 0 ? rc : resolve_template_policy(builder, template, err);
}

const struct schema_key settings_template_keys[] = {
	{ "rootfs", offsetof(struct settings_builder, template.rootfs), .parse = schema_path },
	{ "policy", offsetof(struct settings_builder, template.policy),
	  .parse = settings_parse_text },
	{ "inputs", offsetof(struct settings_builder, template.inputs), .parse_item = check_input },
	{ "secrets", offsetof(struct settings_builder, template.secrets),
	  .parse_item = check_secret, .commas = COMMAS_ANYWHERE },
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
}
