#include "tools/jobfs/job_options.h"

#include <fcntl.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "runner/policy/policy.h"
#include "runner/spec/fields.h"

int policy_source_read(const char *name, struct policy_source *source, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	int rc = io_read_file(AT_FDCWD, name, POLICY_BYTES_MAX, &text, err);
	bool is_builtin = (rc == -ENOENT || rc == -EISDIR) && !strchr(name, '/');
	if (rc < 0 && !is_builtin)
		return rc;
	/* A NUL would end the string, and cut the policy short. */
	if (strlen(buffer_text(&text)) != text.size)
		return error_msg(err, EINVAL,
		                 "'%s' has NUL bytes, as UTF-16 does: save it as UTF-8", name);
	policy_source_free(source);
	source->name = strdup(name);
	source->text = is_builtin ? NULL : strdup(buffer_text(&text));
	return source->name && (is_builtin || source->text) ? 0 : error_oom(err);
}

static int set_policy(struct job_spec *spec, const char *name, struct error *err)
{
	return policy_source_read(name, &spec->policy, err);
}

/* A malformed binding may be a secret's value typed by mistake, so no error quotes it. */
static int add_secret(struct job_spec *spec, const char *binding, struct error *err)
{
	size_t size = strcspn(binding, "@=");
	if (size == 0 || binding[size] != '@')
		return error_msg(err, EINVAL,
		                 "needs VAR@HOST, where VAR is the name of an environment variable "
		                 "and not its value");
	AUTO_FREE char *name = strndup(binding, size);
	if (!name)
		return error_oom(err);
	const char *value = getenv(name);
	if (!value)
		return error_msg(
			err, ENOENT,
			"the variable to be lent to '%.100s' is not set: export it, and give "
			"its name without a '$'",
			binding + size + 1);
	int rc = vector_append(&spec->secrets, binding, err);
	if (rc < 0)
		return rc;
	return vector_append(&spec->secret_values, value, err);
}

/* The flags that only the client can resolve. */
static const struct {
	const char *flag;
	int (*apply)(struct job_spec *spec, const char *value, struct error *err);
} local_flags[] = {
	{ "--policy", set_policy },       { "--input", grants_add_input },
	{ "--ro", grants_add_read_only }, { "--copy", grants_add_copy },
	{ "--secret", add_secret },
};

static int apply_job_option(struct invocation *call, const char *flag, const char *value,
                            struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(local_flags); i++)
		if (strcmp(local_flags[i].flag, flag) == 0)
			return local_flags[i].apply(&call->spec, value, err);
	return job_spec_apply_flag(&call->spec, flag, value, err);
}

const struct option_spec *job_options(void)
{
	static struct option_spec options[SPEC_FIELDS_MAX * FIELD_FLAGS_MAX];
	if (options[0].name)
		return options;
	struct spec_flag flag;
	for (size_t i = 0; spec_flag_at(i, &flag); i++)
		options[i] = (struct option_spec){ flag.name,        flag.placeholder, flag.help,
			                           apply_job_option, flag.name,        flag.alias };
	return options;
}

static int add_variable(struct invocation *call, const char *key, const char *pair,
                        struct error *err)
{
	return pair_check(pair, err) ?: option_append(call, key, pair, err);
}

const struct option_spec exec_options[] = {
	{ "--env", "NAME=VALUE", "set a variable, beside the job's", add_variable, "env" },
	{ "--workdir", "DIR", "start in this directory, not in the job's", option_bytes,
	  "workdir" },
	{ "--user", "NAME_OR_UID", "run as this user, not as the job's", option_bytes, "user" },
	{ "--timeout", "DURATION", "kill the command after 90s, 5m, 2h...", option_duration,
	  "timeout" },
	{ "--tty", NULL, "give it a terminal", option_flag, "tty", "-t" },
	{ "--detach", NULL, "print its number and return; its output is in the logs", option_flag,
	  "detach", "-d" },
	{ "--quiet", NULL, "don't tell of a timeout or of limits", option_quiet, .alias = "-q" },
	{ 0 },
};
