#include "runner/spec/fields.h"

#include <string.h>

#include "fs/base/path.h"

static int check_job_id(const char *id, struct error *err)
{
	if (strcmp(id, "latest") == 0)
		return error_msg(err, EINVAL,
		                 "'latest' can't be a job's id: it stands for the newest job");
	return id_check("job id", id, err);
}

static int check_tenant(const char *name, struct error *err)
{
	return id_check("tenant name", name, err);
}

#define AT(member) offsetof(struct job_spec, member)

/* In the order of --help. */
/* clang-format off */
const struct spec_field spec_fields[] = {
	{ "id", &field_type_string, AT(id), SET_BY_HTTP, FIELD_NOT_A_GRANT, check_job_id,
	  .flags = { { "--id", "ID", "name the job",
	               "Up to 64 letters, digits, dots, underscores and hyphens." } },
	  .http_description = "By default one that sorts by time", .http_schema = "Id" },

	/* HTTP names one of the operator's files with policyPath: see rest/submission.c. */
	{ "policy", &field_type_policy, 0, SET_BY_HOST, FIELD_RESOLVED,
	  .flags = { { "--policy", "FILE", "a policy file, or a built-in policy's name",
	               "A *jobfs-policy*(5) file, or one of *default*, *offline*, *packages* and "
	               "*github-read*." } } },

	{ "template", &field_type_string, AT(template), SET_BY_HTTP,
	  .flags = { { "--template", "NAME", "use a root, policy and inputs from the settings",
	               "A root file system, policy and inputs from *jobfs-config*(5)." } },
	  .http_description = "One of the operator's" },

	{ "image", &field_type_string, AT(image), SET_BY_HTTP,
	  .flags = { { "--image", "NAME", "run on this image, with a writable root",
	               "The job's root, which is writable and kept. The image's *Env*, *User* and "
	               "*WorkingDir* apply, and with no command its *Entrypoint* and *Cmd*." } },
	  .http_description = "The job's root: one of the tenant's images, or a shared one" },

	{ "writable_root", &field_type_choice, AT(writable_root), SET_BY_HTTP,
	  .flags = { { "--writable-root", NULL, "keep what it writes to /, without an image too",
	               "Lets a job with no image write to _/_, and keeps that. The host's _/usr_ "
	               "stays read-only." },
	             { "--read-only-root", NULL, "don't let it change its image",
	               "Makes the image's root read-only." } },
	  .http_description = "Whether the root is writable and kept; by default, if it is an image" },

	{ "user", &field_type_string, AT(user), SET_BY_HTTP, .check = user_check,
	  .flags = { { "--user", "NAME_OR_UID", "run as this user of the image",
	               "A name or a uid, and perhaps _:GROUP_. By default the image's *User*, or "
	               "root. *sandbox* always exists." } },
	  .http_description = "NAME or UID, and perhaps :GROUP; by default the image's" },

	{ "artifacts_dir", &field_type_artifacts_dir, AT(artifacts_dir), SET_BY_HTTP,
	  FIELD_RESOLVED,
	  .flags = { { "--artifacts-dir", "PATH", "show the artifacts there too, and start there",
	               "Shows the artifacts at this path too, and makes it the working directory. "
	               "What the image has there is checkpoint 0." } },
	  .http_description = "A second path of the artifacts, and the working directory" },

	{ "grants", &field_type_grants, 0, SET_BY_HOST, FIELD_RESOLVED,
	  .flags = { { "--input", "PATH[:NAME]",
	               "show a file or directory at /inputs/NAME, read-only",
	               "Shows a host path at _/inputs/NAME_, read-only." },
	             { "--ro", "PATH", "show a host path at the same path, read-only",
	               "Shows a host path at the same path, read-only." },
	             { "--copy", "PATH[:DEST]",
	               "start with a writable copy, by default in /artifacts",
	               "Starts with a writable copy, by default in _/artifacts_." } } },

	{ "input_jobs", &field_type_strings, AT(input_jobs), SET_BY_HTTP, FIELD_RESOLVED,
	  .max_items = SANDBOX_GRANTS_MAX,
	  .flags = { { "--input-job", "JOB[@N][:NAME]",
	               "show a job's files at /inputs/NAME, read-only",
	               "Shows another job's files at _/inputs/NAME_, read-only." } },
	  .http_description = "JOB[@N][:NAME], shown at /inputs/NAME" },

	{ "from", &field_type_string, AT(from), SET_BY_HTTP, FIELD_RESOLVED,
	  .flags = { { "--from", "JOB[@N]", "start with a job's files, as of its command N",
	               "Starts with that job's files." } },
	  .http_description = "JOB[@N], whose files the job starts with" },

	{ "spaces", &field_type_spaces, 0, SET_BY_HTTP,
	  .max_items = SANDBOX_SPACES_MAX,
	  .flags = { { "--space", "NAME[:ro]", "share a kept directory at /spaces/NAME",
	               "Shows at _/spaces/NAME_ a kept directory that jobs and the host share." } },
	  .http_description = "NAME or NAME:ro" },

	{ "env", &field_type_env, AT(env), SET_BY_HTTP, FIELD_SENSITIVE, pair_check,
	  .max_items = SANDBOX_VARIABLES_MAX,
	  .flags = { { "--env", "NAME=VALUE", "set a variable; the job inherits none",
	               "Sets a variable. A job inherits none." } },
	  .http_description = "Variables for every command" },

	/* The daemon checks bindings and values together, in runner/job/network/secret.c. */
	{ "secrets", &field_type_strings, AT(secrets), SET_BY_HOST, FIELD_RESOLVED,
	  .max_items = SANDBOX_VARIABLES_MAX,
	  .flags = { { "--secret", "VAR@HOST[,HOST]",
	               "lend your $VAR to requests to HOST; the job sees a placeholder",
	               "Lends the caller's variable to the job's requests to those hosts. The job "
	               "holds only a placeholder." } } },
	{ "secret_values", &field_type_strings, AT(secret_values), SET_BY_HOST,
	  FIELD_SENSITIVE | FIELD_RESOLVED, .max_items = SANDBOX_VARIABLES_MAX },

	{ "labels", &field_type_labels, 0, SET_BY_HTTP, FIELD_NOT_A_GRANT,
	  .max_items = LABELS_MAX,
	  .flags = { { "--label", "NAME=VALUE", "keep a label with the job",
	               "Keeps a label with the job." } },
	  .http_description = "Kept with the job's record" },

	/* Over HTTP the tenant is that of the key. */
	{ "tenant", &field_type_string, AT(tenant), SET_BY_HOST, .check = check_tenant,
	  .flags = { { "--tenant", "NAME", "make it this tenant's job, not that of 'default'",
	               "Says whose job it is." } } },

	{ "workdir", &field_type_string, AT(workdir), SET_BY_HTTP,
	  .flags = { { "--workdir", "DIR", "start in this directory, not in /artifacts",
	               "Where commands start, by default _/artifacts_." } },
	  .http_description = "Where commands start: in the sandbox, or relative to /artifacts" },

	{ "tty", &field_type_bool, AT(terminal), SET_BY_HOST,
	  .flags = { { "--tty", NULL, "give the command a terminal; with create, each",
	               "Gives the command a terminal.", "-t" } } },

	/* Each limit has its own flag: see limit.h. */
	{ "limits", &field_type_limits, 0, SET_BY_HTTP, FIELD_RESOLVED },

	{ "lifetime", &field_type_duration, AT(lifetime), SET_BY_HTTP, FIELD_NOT_A_GRANT,
	  .http_description = "Ends the job this long after it starts to run. Unlike the timeout, "
	                      "it is no part of the policy" },

	{ "trial", &field_type_bool, AT(is_trial), SET_BY_HOST, FIELD_NOT_A_GRANT },

	/* For E2B's sandboxes. */
	{ "fake_root", &field_type_bool, AT(has_fake_root), SET_BY_DAEMON, FIELD_NOT_A_GRANT },
	{ "login", &field_type_string, AT(login), SET_BY_DAEMON, FIELD_NOT_A_GRANT },
	{ "offline", &field_type_bool, AT(is_offline), SET_BY_DAEMON, FIELD_RESOLVED },
	{ "private_ports", &field_type_bool, AT(has_private_ports), SET_BY_DAEMON },

	{ 0 },
};
/* clang-format on */

_Static_assert(ARRAY_SIZE(spec_fields) + JOB_LIMIT_COUNT <= SPEC_FIELDS_MAX,
               "raise SPEC_FIELDS_MAX");

static struct spec_flag flag_of_limit(const struct limit_def *limit)
{
	static const char *const placeholders[] = {
		[LIMIT_UNIT_SIZE] = "SIZE",
		[LIMIT_UNIT_COUNT] = "N",
		[LIMIT_UNIT_CPUS] = "N",
		[LIMIT_UNIT_DURATION] = "DURATION",
	};
	return (struct spec_flag){ limit->flag, placeholders[limit->unit], limit->help,
		                   limit->description };
}

static size_t count_flags(const struct spec_field *field)
{
	size_t count = 0;
	while (count < FIELD_FLAGS_MAX && field->flags[count].name)
		count++;
	return count;
}

bool spec_flag_at(size_t index, struct spec_flag *out_flag)
{
	EACH_SPEC_FIELD (field) {
		size_t count = count_flags(field);
		if (index < count) {
			*out_flag = field->flags[index];
			return true;
		}
		index -= count;
	}
	if (index >= JOB_LIMIT_COUNT)
		return false;
	*out_flag = flag_of_limit(&limit_defs[index]);
	return true;
}

int job_spec_apply_flag(struct job_spec *spec, const char *flag, const char *value,
                        struct error *err)
{
	EACH_SPEC_FIELD (field)
		for (size_t i = 0; field->type->parse && i < count_flags(field); i++)
			if (strcmp(field->flags[i].name, flag) == 0)
				return field->type->parse(spec, field, value ?: flag, err);
	EACH_LIMIT (limit) {
		uint64_t number = 0;
		if (strcmp(limit->flag, flag) == 0)
			return limit_parse(limit, value, &number, err)
			               ?: limit_override(&spec->limits, limit, number, err);
	}
	return error_msg(err, ENOTSUP, "only the client can resolve %s", flag);
}
