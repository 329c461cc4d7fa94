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

enum {
	PATHS_MAX = 256,   /* read_only and read_write together */
	SANDBOX_ID = 1000, /* the user and the group named `sandbox` */
};

/* A policy while it is read. Its lists are NULL until the file or the defaults give them. */
struct draft {
	struct policy policy;
	const struct policy *defaults;
};

static size_t count_items(char *const *list)
{
	size_t count = 0;
	while (list && list[count])
		count++;
	return count;
}

static int compare_items(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Sorted and without repeats, so that the hash doesn't follow the order in the file. */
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

static bool settle_list(char ***list, char *const *inherited)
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

static int settle_extensions(struct draft *draft, struct error *err)
{
	char ***list = &draft->policy.allow_extensions;
	if (!settle_list(list, draft->defaults->allow_extensions))
		return error_oom(err);
	if (!**list)
		free(TAKE(*list));
	return 0;
}

static int settle_paths(void *target, struct error *err)
{
	struct draft *draft = target;
	struct policy *policy = &draft->policy;
	policy->inherits_read_only = !policy->read_only;
	if (!settle_list(&policy->read_only, draft->defaults->read_only) ||
	    !settle_list(&policy->read_write, draft->defaults->read_write))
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

/* People write csv, .csv and *.CSV. */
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

#define FIELD(name) offsetof(struct draft, policy.name)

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
	{ "run_as_user", FIELD(uid), .parse = parse_identity },
	{ "run_as_group", FIELD(gid), .parse = parse_identity },
	{ 0 },
};

static const struct schema_key artifacts_keys[] = {
	{ "max_bytes", FIELD(max_bytes), .parse = schema_size },
	{ "max_file_bytes", FIELD(max_file_bytes), .parse = schema_size },
	{ "max_files", FIELD(max_files), .parse = schema_count },
	{ "allow_extensions", FIELD(allow_extensions), .parse_item = parse_extension },
	{ 0 },
};

static const struct schema_key limits_keys[] = {
	{ "scratch", FIELD(scratch_bytes), .parse = schema_size },
	{ "timeout", FIELD(timeout), .parse = schema_duration },
	{ "memory", FIELD(memory_bytes), .parse = schema_size },
	{ "cpus", FIELD(millicpus), .parse = schema_cpus },
	{ "pids", FIELD(pids), .parse = schema_count },
	{ "idle_timeout", FIELD(idle_timeout), .parse = schema_duration },
	{ 0 },
};

static const struct schema_key policy_keys[] = {
	{ "version", .required = true, .parse = parse_version },
	{ "filesystem_policy", .keys = filesystem_keys, .finish = settle_paths },
	{ "landlock", .keys = landlock_keys },
	{ "process", .keys = process_keys },
	{ "artifacts", .keys = artifacts_keys },
	{ "limits", .keys = limits_keys },
	{ "network_policies", FIELD(network), .shape = &entries_shape },
	{ "network_middlewares", .unsupported = "not supported by this version" },
	{ 0 },
};

/* Each item goes with its length, so that none can pass for two. */
static void hash_list(struct buffer *out, const char *label, char *const *list)
{
	for (; list && *list; list++)
		buffer_printf(out, "%s %zu %s\n", label, strlen(*list), *list);
}

static void hash_if_set(struct buffer *out, const char *label, uint64_t value)
{
	if (value)
		buffer_printf(out, "%s %" PRIu64 "\n", label, value);
}

/* Hashes are kept with jobs. A new field adds its line only where it is set, to keep them valid. */
static int compute_hash(struct policy *policy, struct error *err)
{
	AUTO_BUFFER struct buffer values = { 0 };
	hash_list(&values, "read_only", policy->read_only);
	hash_list(&values, "read_write", policy->read_write);
	buffer_printf(&values, "include_workdir %d\nbest_effort %d\n", policy->include_workdir,
	              policy->best_effort);
	buffer_printf(&values, "uid %" PRIu32 "\ngid %" PRIu32 "\n", policy->uid, policy->gid);
	buffer_printf(&values,
	              "max_bytes %" PRIu64 "\nmax_file_bytes %" PRIu64 "\nmax_files %" PRIu64 "\n",
	              policy->max_bytes, policy->max_file_bytes, policy->max_files);
	buffer_printf(&values, "scratch %" PRIu64 "\ntimeout %" PRId64 "\n", policy->scratch_bytes,
	              policy->timeout);
	hash_list(&values, "allow_extensions", policy->allow_extensions);
	hash_if_set(&values, "memory", policy->memory_bytes);
	hash_if_set(&values, "millicpus", policy->millicpus);
	hash_if_set(&values, "pids", policy->pids);
	hash_if_set(&values, "idle_timeout", (uint64_t)policy->idle_timeout);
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

static struct draft start_draft(const struct policy *defaults)
{
	struct draft draft = { *defaults, defaults };
	draft.policy.read_only = draft.policy.read_write = draft.policy.allow_extensions = NULL;
	draft.policy.network = NULL;
	return draft;
}

static void free_lists(struct policy *policy)
{
	wire_vector_free(policy->read_only);
	wire_vector_free(policy->read_write);
	wire_vector_free(policy->allow_extensions);
	json_decref(policy->network);
}

static void settle_network(struct draft *draft)
{
	json_t **entries = &draft->policy.network;
	if (!*entries)
		*entries = json_incref(draft->defaults->network);
	else if (json_object_size(*entries) == 0)
		json_decref(TAKE(*entries));
}

/* Ends the draft, whose making has so far given `rc`. */
static int finish_draft(struct draft *draft, int rc, struct policy **out_policy, struct error *err)
{
	settle_network(draft);
	if (rc == 0)
		rc = settle_extensions(draft, err) ?: compute_hash(&draft->policy, err);
	struct policy *policy = rc == 0 ? malloc(sizeof(*policy)) : NULL;
	if (!policy) {
		free_lists(&draft->policy);
		return rc ?: error_oom(err);
	}
	*policy = draft->policy;
	*out_policy = policy;
	return 0;
}

int policy_parse(const char *name, const char *text, size_t size, const struct policy *defaults,
                 struct policy **out_policy, struct error *err)
{
	struct draft draft = start_draft(defaults);
	int rc = schema_read(name, text, size, policy_keys, &draft, err);
	if (rc == 0 && !draft.policy.read_only) /* the file has no filesystem_policy */
		rc = settle_paths(&draft, err);
	return finish_draft(&draft, rc, out_policy, err);
}

int policy_override(const struct policy *policy, const struct policy_overrides *overrides,
                    struct policy **out_policy, struct error *err)
{
	struct draft draft = start_draft(policy);
	struct policy *copy = &draft.policy;
	int rc = settle_paths(&draft, err);
	copy->inherits_read_only = policy->inherits_read_only;
	copy->max_bytes = overrides->max_bytes ?: policy->max_bytes;
	copy->max_file_bytes = overrides->max_file_bytes ?: policy->max_file_bytes;
	copy->max_files = overrides->max_files ?: policy->max_files;
	copy->memory_bytes = overrides->memory_bytes ?: policy->memory_bytes;
	copy->millicpus = overrides->millicpus ?: policy->millicpus;
	copy->pids = overrides->pids ?: policy->pids;
	copy->scratch_bytes = overrides->scratch_bytes ?: policy->scratch_bytes;
	if (overrides->timeout >= 0)
		copy->timeout = overrides->timeout;
	if (overrides->idle_timeout >= 0)
		copy->idle_timeout = overrides->idle_timeout;
	return finish_draft(&draft, rc, out_policy, err);
}

int policy_with_network(const struct policy *policy, json_t *entries, struct policy **out_policy,
                        struct error *err)
{
	struct draft draft = start_draft(policy);
	int rc = settle_paths(&draft, err);
	draft.policy.inherits_read_only = policy->inherits_read_only;
	draft.policy.network = json_incref(entries);
	return finish_draft(&draft, rc, out_policy, err);
}

int policy_choose(const char *name, const char *text, const struct policy *defaults,
                  struct policy **out_policy, struct error *err)
{
	static const struct policy unlimited = { .max_file_bytes = INT64_MAX };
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
			return policy_parse(name, builtins[i].text, strlen(builtins[i].text),
			                    i == 0 ? &unlimited : defaults, out_policy, err);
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
