#include "runner/policy/policy.h"

#include <ctype.h>
#include <inttypes.h>
#include <openssl/sha.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "policies/builtin.h"
#include "runner/policy/entries.h"
#include "runner/spec/job_spec.h"

enum {
	PATHS_MAX = 256,   /* read_only and read_write together */
	SANDBOX_ID = 1000, /* the user and the group named `sandbox` */
};

/* A policy that is being read. Its lists are NULL until the file or the defaults give them. */
struct policy_builder {
	struct policy policy;
	const struct policy *defaults;
	bool is_builtin;
};

static size_t count_items(char *const *list)
{
	return vector_count((const char *const *)list);
}

static int compare_items(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Sorts a list and drops repeats, so that the hash doesn't depend on the order in the file. */
static void sort_list(char **list)
{
	size_t count = count_items(list), kept = 0;
	qsort(list, count, sizeof(*list), compare_items);
	for (size_t i = 0; i < count; i++) {
		if (kept > 0 && strcmp(list[kept - 1], list[i]) == 0)
			free(list[i]);
		else
			list[kept++] = list[i];
	}
	list[kept] = NULL;
}

/* Sorts the list that the file gave, or else copies the inherited one. False for no memory. */
static bool complete_list(char ***list, char *const *inherited)
{
	if (*list) {
		sort_list(*list);
		return true;
	}
	size_t count = count_items(inherited);
	*list = calloc(count + 1, sizeof(char *));
	bool copied = *list != NULL;
	for (size_t i = 0; copied && i < count; i++)
		copied = ((*list)[i] = strdup(inherited[i])) != NULL;
	return copied;
}

static int complete_extensions(struct policy_builder *builder, struct error *err)
{
	char ***list = &builder->policy.allow_extensions;
	if (!complete_list(list, builder->defaults->allow_extensions))
		return error_oom(err);
	if (!**list)
		free(TAKE(*list));
	return 0;
}

static int complete_paths(void *target, struct error *err)
{
	struct policy_builder *builder = target;
	struct policy *policy = &builder->policy;
	policy->inherits_read_only = !policy->read_only;
	if (policy->read_only)
		policy->limits_paths = !builder->is_builtin;
	if (!complete_list(&policy->read_only, builder->defaults->read_only) ||
	    !complete_list(&policy->read_write, builder->defaults->read_write))
		return error_oom(err);

	size_t readable = count_items(policy->read_only);
	if (readable + count_items(policy->read_write) > PATHS_MAX)
		return error_msg(err, EINVAL, "more paths than the limit of %d", PATHS_MAX);
	for (char **path = policy->read_write; *path; path++)
		if (bsearch(path, policy->read_only, readable, sizeof(*path), compare_items))
			return error_msg(err, EINVAL, "'%.200s' is both read_only and read_write",
			                 *path);
	return 0;
}

static int parse_version(const char *text, void *field, struct error *err)
{
	if (strcmp(text, "1") != 0)
		return error_msg(err, EINVAL, "'%.60s' is not supported: it must be 1", text);
	return 0;
}

static int parse_writable_path(const char *text, void *field, struct error *err)
{
	int rc = schema_path(text, field, err);
	if (rc == 0 && strcmp(*(char **)field, "/") == 0)
		return error_msg(err, EINVAL, "'/' may not be writable");
	return rc;
}

static int parse_compatibility(const char *text, void *field, struct error *err)
{
	bool best_effort = strcasecmp(text, "best_effort") == 0;
	if (!best_effort && strcasecmp(text, "hard_requirement") != 0)
		return error_msg(err, EINVAL, "'%.60s' is neither hard_requirement nor best_effort",
		                 text);
	*(bool *)field = best_effort;
	return 0;
}

static int parse_identity(const char *text, void *field, struct error *err)
{
	uint64_t id = SANDBOX_ID;
	if (strcasecmp(text, "sandbox") != 0 &&
	    (count_parse(text, &id, NULL) < 0 || id == 0 || id >= UINT32_MAX))
		return error_msg(
			err, EINVAL,
			"'%.60s' is not allowed: use sandbox or a number from 1 to %" PRIu32
			", never root",
			text, UINT32_MAX - 1);
	*(uint32_t *)field = (uint32_t)id;
	return 0;
}

static int parse_user(const char *text, void *field, struct error *err)
{
	struct policy_builder *builder = field;
	builder->policy.names_user = !builder->is_builtin;
	return parse_identity(text, &builder->policy.uid, err);
}

/* Accepts csv, .csv and *.CSV, and stores each as .csv. */
static int parse_extension(const char *text, void *field, struct error *err)
{
	const char *name = text + (strncmp(text, "*.", 2) == 0 ? 2 : *text == '.');
	if (!*name || *name == '.' || strpbrk(name, "/*?[,; \t\r\n") || strlen(name) >= NAME_MAX)
		return error_msg(err, EINVAL,
		                 "'%.60s' is not one extension, such as .csv or .tar.gz", text);
	char *extension;
	if (asprintf(&extension, ".%s", name) < 0)
		return error_oom(err);
	for (char *c = extension; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	*(char **)field = extension;
	return 0;
}

#define FIELD(name) offsetof(struct policy_builder, policy.name)

static const struct schema_key filesystem_keys[] = {
	{ "read_only", FIELD(read_only), .parse_item = schema_path },
	{ "read_write", FIELD(read_write), .parse_item = parse_writable_path },
	{ "include_workdir", FIELD(include_workdir), .parse = schema_bool },
	{ 0 },
};

static const struct schema_key landlock_keys[] = {
	{ "compatibility", FIELD(best_effort), .parse = parse_compatibility },
	{ 0 },
};

static const struct schema_key process_keys[] = {
	{ "run_as_user", .parse = parse_user },
	{ "run_as_group", FIELD(gid), .parse = parse_identity },
	{ 0 },
};

/* ARTIFACTS_KEY and LIMITS_KEY turn a row of the table of limits into a key of that section, or
 * into nothing if the row belongs to the other section. */
#define PARSE_SIZE schema_size
#define PARSE_COUNT schema_count
#define PARSE_CPUS schema_cpus
#define PARSE_DURATION schema_duration
#define ARTIFACTS_KEY_IN_ARTIFACTS(member, key, parser)                                            \
	{ key, FIELD(limits.member), .parse = (parser) },
#define ARTIFACTS_KEY_IN_LIMITS(member, key, parser)
#define LIMITS_KEY_IN_ARTIFACTS(member, key, parser)
#define LIMITS_KEY_IN_LIMITS(member, key, parser) { key, FIELD(limits.member), .parse = (parser) },
#define ARTIFACTS_KEY(member, key, unit, section, ...)                                             \
	ARTIFACTS_KEY_IN_##section(member, key, PARSE_##unit)
#define LIMITS_KEY(member, key, unit, section, ...)                                                \
	LIMITS_KEY_IN_##section(member, key, PARSE_##unit)

/* clang-format off */
static const struct schema_key artifacts_keys[] = {
	JOB_LIMIT_TABLE(ARTIFACTS_KEY)
	{ "allow_extensions", FIELD(allow_extensions), .parse_item = parse_extension },
	{ 0 },
};

static const struct schema_key limits_keys[] = {
	JOB_LIMIT_TABLE(LIMITS_KEY)
	{ 0 },
};
/* clang-format on */

static const struct schema_key policy_keys[] = {
	{ "version", .required = true, .parse = parse_version },
	{ "filesystem_policy", .keys = filesystem_keys, .finish = complete_paths },
	{ "landlock", .keys = landlock_keys },
	{ "process", .keys = process_keys },
	{ "artifacts", .keys = artifacts_keys },
	{ "limits", .keys = limits_keys },
	{ "network_policies", FIELD(network), .shape = &entries_shape },
	{ "network_middlewares", .unsupported = "not supported by this version" },
	{ 0 },
};

/* Each item is hashed with its length, so that one item can never hash like two. */
static void hash_list(struct buffer *out, const char *label, char *const *list)
{
	for (; list && *list; list++)
		buffer_printf(out, "%s %zu %s\n", label, strlen(*list), *list);
}

/* Adds either the limits that every hash has, or those of the others that are set. */
static void hash_limits(struct buffer *out, const struct policy *policy, bool always_hashed)
{
	EACH_LIMIT (limit) {
		uint64_t value = limit_get(&policy->limits, limit);
		if (limit->is_always_hashed == always_hashed && (always_hashed || value))
			buffer_printf(out, "%s %" PRIu64 "\n", limit->hash_label ?: limit->key,
			              value);
	}
}

/* Hashes are stored with jobs. To keep those valid, a new field adds a line only if it is set. */
static int compute_hash(struct policy *policy, struct error *err)
{
	AUTO_BUFFER struct buffer values = { 0 };
	hash_list(&values, "read_only", policy->read_only);
	hash_list(&values, "read_write", policy->read_write);
	buffer_printf(&values, "include_workdir %d\nbest_effort %d\n", policy->include_workdir,
	              policy->best_effort);
	buffer_printf(&values, "uid %" PRIu32 "\ngid %" PRIu32 "\n", policy->uid, policy->gid);
	hash_limits(&values, policy, true);
	hash_list(&values, "allow_extensions", policy->allow_extensions);
	hash_limits(&values, policy, false);
	if (policy->network) {
		AUTO_FREE char *entries =
			json_dumps(policy->network, JSON_COMPACT | JSON_SORT_KEYS);
		if (!entries)
			return error_oom(err);
		buffer_printf(&values, "network %s\n", entries);
	}

	unsigned char digest[SHA256_DIGEST_LENGTH];
	if (values.failed || !SHA256((unsigned char *)values.data, values.size, digest))
		return error_oom(err);
	AUTO_BUFFER struct buffer hex = { 0 };
	(void)snprintf(policy->hash, sizeof(policy->hash), "%s",
	               text_hex(&hex, digest, sizeof(digest)));
	return hex.failed ? error_oom(err) : 0;
}

static struct policy_builder builder_start(const struct policy *defaults)
{
	struct policy_builder builder = { *defaults, defaults };
	builder.policy.read_only = builder.policy.read_write = builder.policy.allow_extensions =
		NULL;
	builder.policy.network = NULL;
	return builder;
}

static void free_lists(struct policy *policy)
{
	wire_vector_free(policy->read_only);
	wire_vector_free(policy->read_write);
	wire_vector_free(policy->allow_extensions);
	json_decref(policy->network);
}

static void complete_network(struct policy_builder *builder)
{
	json_t **entries = &builder->policy.network;
	if (!*entries)
		*entries = json_incref(builder->defaults->network);
	else if (json_object_size(*entries) == 0)
		json_decref(TAKE(*entries));
}

/* Turns the builder into a policy. If `rc`, the result so far, is a failure, frees the builder. */
static int builder_finish(struct policy_builder *builder, int rc, struct policy **out_policy,
                          struct error *err)
{
	complete_network(builder);
	if (rc == 0)
		rc = complete_extensions(builder, err) ?: compute_hash(&builder->policy, err);
	struct policy *policy = rc == 0 ? malloc(sizeof(*policy)) : NULL;
	if (!policy) {
		free_lists(&builder->policy);
		return rc ?: error_oom(err);
	}
	*policy = builder->policy;
	*out_policy = policy;
	return 0;
}

static int builder_read(struct policy_builder *builder, const char *name, const char *text,
                        size_t size, struct policy **out_policy, struct error *err)
{
	int rc = schema_read(name, text, size, policy_keys, builder, err);
	if (rc == 0 && !builder->policy.read_only) /* the file has no filesystem_policy */
		rc = complete_paths(builder, err);
	return builder_finish(builder, rc, out_policy, err);
}

int policy_parse(const char *name, const char *text, size_t size, const struct policy *defaults,
                 struct policy **out_policy, struct error *err)
{
	struct policy_builder builder = builder_start(defaults);
	return builder_read(&builder, name, text, size, out_policy, err);
}

static int parse_builtin(const char *name, const char *text, const struct policy *defaults,
                         struct policy **out_policy, struct error *err)
{
	struct policy_builder builder = builder_start(defaults);
	builder.is_builtin = true;
	return builder_read(&builder, name, text, strlen(text), out_policy, err);
}

int policy_with_limits(const struct policy *policy, const struct job_limits *limits,
                       struct policy **out_policy, struct error *err)
{
	struct policy_builder builder = builder_start(policy);
	int rc = complete_paths(&builder, err);
	builder.policy.inherits_read_only = policy->inherits_read_only;
	builder.policy.limits = *limits;
	return builder_finish(&builder, rc, out_policy, err);
}

int policy_with_network(const struct policy *policy, json_t *entries, struct policy **out_policy,
                        struct error *err)
{
	struct policy_builder builder = builder_start(policy);
	int rc = complete_paths(&builder, err);
	builder.policy.inherits_read_only = policy->inherits_read_only;
	builder.policy.network = json_incref(entries);
	return builder_finish(&builder, rc, out_policy, err);
}

int policy_choose(const char *name, const char *text, const struct policy *defaults,
                  struct policy **out_policy, struct error *err)
{
	static const struct policy unlimited = { .limits.max_file_bytes = INT64_MAX };
	static const struct {
		const char *name, *text;
	} builtins[] = {
		{ "default", DEFAULT_YAML },
		{ "offline", OFFLINE_YAML },
		{ "packages", PACKAGES_YAML },
		{ "github-read", GITHUB_READ_YAML },
	};
	if (text)
		return policy_parse(name, text, strlen(text), defaults, out_policy, err);
	AUTO_BUFFER struct buffer names = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(builtins); i++) {
		size_t size = strlen(builtins[i].name);
		if (strncmp(name, builtins[i].name, size) == 0 &&
		    (!name[size] || strcmp(name + size, ".yaml") == 0))
			return parse_builtin(name, builtins[i].text, i == 0 ? &unlimited : defaults,
			                     out_policy, err);
		buffer_printf(&names, "%s%s", i ? ", " : "", builtins[i].name);
	}
	return error_msg(err, ENOENT,
	                 "there is no policy '%.200s': name a file, or a built-in policy (%s)",
	                 name, buffer_text(&names));
}

int policy_default(struct policy **out_policy, struct error *err)
{
	return policy_choose("default", NULL, NULL, out_policy, err);
}

void policy_free(struct policy *policy)
{
	if (!policy)
		return;
	free_lists(policy);
	free(policy);
}
