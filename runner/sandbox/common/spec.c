#include "runner/sandbox/common/spec.h"

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/wire.h"

/* A decoded spec and the policy that it points to. */
struct decoded_sandbox_spec {
	struct sandbox_spec spec;
	struct policy policy;
};

static json_t *encode_policy(const struct policy *policy)
{
	/* clang-format off */
	return json_pack("{s:o, s:o, s:b, s:b, s:b, s:b, s:I, s:I, s:o, s:s}",
	                 "read_only", wire_from_vector((const char *const *)policy->read_only),
	                 "read_write", wire_from_vector((const char *const *)policy->read_write),
	                 "include_workdir", policy->include_workdir,
	                 "best_effort", policy->best_effort,
	                 "inherits_read_only", policy->inherits_read_only,
	                 "limits_paths", policy->limits_paths,
	                 "uid", (json_int_t)policy->uid,
	                 "gid", (json_int_t)policy->gid,
	                 "limits", job_limits_encode(&policy->limits),
	                 "hash", policy->hash);
	/* clang-format on */
}

/* A missing id must not be read as 0, which is root. */
static bool has_ids(const json_t *object)
{
	return json_is_integer(json_object_get(object, "uid")) &&
	       json_is_integer(json_object_get(object, "gid"));
}

static bool decode_policy(const json_t *object, struct policy *policy)
{
	const json_t *limits = json_object_get(object, "limits");
	*policy = (struct policy){
		.read_only = wire_to_vector(json_object_get(object, "read_only")),
		.read_write = wire_to_vector(json_object_get(object, "read_write")),
		.include_workdir = json_get_flag(object, "include_workdir"),
		.best_effort = json_get_flag(object, "best_effort"),
		.inherits_read_only = json_get_flag(object, "inherits_read_only"),
		.limits_paths = json_get_flag(object, "limits_paths"),
		.uid = (uint32_t)json_get_integer(object, "uid"),
		.gid = (uint32_t)json_get_integer(object, "gid"),
		.limits = job_limits_decode(limits),
	};
	(void)snprintf(policy->hash, sizeof(policy->hash), "%s",
	               json_get_text_or_empty(object, "hash"));
	return policy->read_only && policy->read_write && limits && has_ids(object);
}

static json_t *encode_caller(const struct caller *caller)
{
	AUTO_JSON json_t *groups = json_array();
	for (size_t i = 0; i < caller->group_count; i++)
		if (json_array_append_new(groups, json_integer(caller->groups[i])) < 0)
			return NULL;
	return json_pack("{s:I, s:I, s:O}", "uid", (json_int_t)caller->uid, "gid",
	                 (json_int_t)caller->gid, "groups", groups);
}

static bool decode_caller(const json_t *object, struct caller *caller)
{
	const json_t *array = json_object_get(object, "groups");
	size_t count = json_array_size(array);
	gid_t *groups = calloc(count + 1, sizeof(gid_t));
	for (size_t i = 0; groups && i < count; i++)
		groups[i] = (gid_t)json_integer_value(json_array_get(array, i));
	*caller = (struct caller){ (uid_t)json_get_integer(object, "uid"),
		                   (gid_t)json_get_integer(object, "gid"), groups, count };
	return groups && has_ids(object);
}

static bool decode_mounts(const json_t *message, struct sandbox_spec *spec)
{
	struct grant *grants = NULL;
	struct sandbox_space *spaces = NULL;
	int rc = grant_list_decode(json_object_get(message, "grants"), &grants, &spec->grant_count,
	                           NULL);
	if (rc == 0)
		rc = space_list_decode(json_object_get(message, "spaces"), &spaces,
		                       &spec->space_count, NULL);
	spec->grants = grants;
	spec->spaces = spaces;
	return rc == 0;
}

static json_t *encode_optional(const char *path)
{
	return path ? wire_from_bytes(path) : json_null();
}

/* A path that can't be decoded must not be read as none, which may mean the host's root. */
static bool decode_optional(const json_t *message, const char *key, const char **out_path)
{
	const json_t *value = json_object_get(message, key);
	*out_path = wire_to_bytes(value);
	return *out_path || json_is_null(value);
}

static bool decode_root(const json_t *message, struct sandbox_spec *spec)
{
	const json_t *layers = json_object_get(message, "layers");
	spec->layers = json_is_array(layers) ? (const char *const *)wire_to_vector(layers) : NULL;
	return (spec->layers || json_is_null(layers)) &&
	       decode_optional(message, "rootfs", &spec->rootfs) &&
	       decode_optional(message, "writable_root", &spec->writable_root) &&
	       decode_optional(message, "artifacts_dir", &spec->artifacts_dir);
}

json_t *sandbox_spec_encode(const struct sandbox_spec *spec)
{
	/* clang-format off */
	return json_pack("{s:o, s:b, s:b, s:b, s:b, s:b, s:b, s:b, s:o, s:o, s:o, s:o, s:o, "
	                 "s:o, s:o, s:o, s:o, s:o, s:o, s:o}",
	                 "policy", encode_policy(spec->policy),
	                 "require_hard_landlock", spec->require_hard_landlock,
	                 "operator_policy", spec->operator_policy,
	                 "networked", spec->networked,
	                 "is_rootfs_layer", spec->is_rootfs_layer,
	                 "has_image", spec->has_image,
	                 "has_fake_root", spec->has_fake_root,
	                 "allow_sudo", spec->allow_sudo,
	                 "user", account_encode(&spec->user),
	                 "caller", encode_caller(&spec->caller),
	                 "grants", grant_list_encode(spec->grants, spec->grant_count),
	                 "spaces", space_list_encode(spec->spaces, spec->space_count),
	                 "workdir", wire_from_bytes(spec->workdir),
	                 "artifacts", wire_from_bytes(spec->artifacts),
	                 "mount", wire_from_bytes(spec->mount),
	                 "store", wire_from_bytes(spec->store),
	                 "artifacts_dir", encode_optional(spec->artifacts_dir),
	                 "rootfs", encode_optional(spec->rootfs),
	                 "layers", spec->layers ? wire_from_vector(spec->layers) : json_null(),
	                 "writable_root", encode_optional(spec->writable_root));
	/* clang-format on */
}

int sandbox_spec_decode(json_t *message, const struct sandbox_spec **out_spec, struct error *err)
{
	struct decoded_sandbox_spec *decoded = calloc(1, sizeof(*decoded));
	if (!decoded)
		return error_oom(err);
	struct sandbox_spec *spec = &decoded->spec;
	*spec = (struct sandbox_spec){
		.policy = &decoded->policy,
		.require_hard_landlock = json_get_flag(message, "require_hard_landlock"),
		.operator_policy = json_get_flag(message, "operator_policy"),
		.networked = json_get_flag(message, "networked"),
		.workdir = wire_to_bytes(json_object_get(message, "workdir")),
		.artifacts = wire_to_bytes(json_object_get(message, "artifacts")),
		.mount = wire_to_bytes(json_object_get(message, "mount")),
		.store = wire_to_bytes(json_object_get(message, "store")),
		.is_rootfs_layer = json_get_flag(message, "is_rootfs_layer"),
		.has_image = json_get_flag(message, "has_image"),
		.has_fake_root = json_get_flag(message, "has_fake_root"),
		.allow_sudo = json_get_flag(message, "allow_sudo"),
	};
	if (!spec->workdir || !spec->artifacts || !spec->mount || !spec->store ||
	    !decode_policy(json_object_get(message, "policy"), &decoded->policy) ||
	    !decode_caller(json_object_get(message, "caller"), &spec->caller) ||
	    !account_decode(json_object_get(message, "user"), &spec->user) ||
	    !decode_root(message, spec) || !decode_mounts(message, spec))
		return error_msg(err, EBADMSG, "the sandbox's description is malformed");
	*out_spec = spec;
	return 0;
}
