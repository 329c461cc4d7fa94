#include "runner/sandbox/common/spec.h"

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/wire.h"

struct decoded {
	struct sandbox_spec spec;
	struct policy policy;
	struct grant grants[SANDBOX_GRANTS_MAX];
	struct sandbox_space spaces[SANDBOX_SPACES_MAX];
};

static json_t *encode_policy(const struct policy *policy)
{
	return json_pack("[o, o, b, b, b, I, I, I, I, s]",
	                 wire_from_vector((const char *const *)policy->read_only),
	                 wire_from_vector((const char *const *)policy->read_write),
	                 policy->include_workdir, policy->best_effort, policy->inherits_read_only,
	                 (json_int_t)policy->uid, (json_int_t)policy->gid,
	                 (json_int_t)policy->scratch_bytes, (json_int_t)policy->pids, policy->hash);
}

static bool decode_policy(json_t *value, struct policy *policy)
{
	json_t *read_only, *read_write;
	int include_workdir, best_effort, inherits_read_only;
	json_int_t uid, gid, scratch_bytes, pids;
	const char *hash;
	if (json_unpack(value, "[o, o, b, b, b, I, I, I, I, s]", &read_only, &read_write,
	                &include_workdir, &best_effort, &inherits_read_only, &uid, &gid,
	                &scratch_bytes, &pids, &hash) < 0)
		return false;
	*policy = (struct policy){
		.read_only = wire_to_vector(read_only),
		.read_write = wire_to_vector(read_write),
		.include_workdir = include_workdir,
		.best_effort = best_effort,
		.inherits_read_only = inherits_read_only,
		.uid = (uint32_t)uid,
		.gid = (uint32_t)gid,
		.scratch_bytes = (uint64_t)scratch_bytes,
		.pids = (uint64_t)pids,
	};
	(void)snprintf(policy->hash, sizeof(policy->hash), "%s", hash);
	return policy->read_only && policy->read_write;
}

static json_t *encode_caller(const struct caller *caller)
{
	AUTO_JSON json_t *groups = json_array();
	for (size_t i = 0; i < caller->group_count; i++)
		if (json_array_append_new(groups, json_integer(caller->groups[i])) < 0)
			return NULL;
	return json_pack("[I, I, O]", (json_int_t)caller->uid, (json_int_t)caller->gid, groups);
}

static bool decode_caller(json_t *value, struct caller *caller)
{
	json_int_t uid, gid;
	json_t *array;
	if (json_unpack(value, "[I, I, o]", &uid, &gid, &array) < 0)
		return false;
	size_t count = json_array_size(array);
	gid_t *groups = calloc(count + 1, sizeof(gid_t));
	for (size_t i = 0; groups && i < count; i++)
		groups[i] = (gid_t)json_integer_value(json_array_get(array, i));
	*caller = (struct caller){ (uid_t)uid, (gid_t)gid, groups, count };
	return groups != NULL;
}

static json_t *encode_grants(const struct sandbox_spec *spec)
{
	AUTO_JSON json_t *array = json_array();
	for (size_t i = 0; i < spec->grant_count; i++) {
		const struct grant *grant = &spec->grants[i];
		json_t *value = json_pack("[o, o, I, I, i]", wire_from_bytes(grant->source),
		                          wire_from_bytes(grant->target), (json_int_t)grant->device,
		                          (json_int_t)grant->inode, grant->kind);
		if (json_array_append_new(array, value) < 0)
			return NULL;
	}
	return TAKE(array);
}

static bool decode_grant(json_t *value, struct grant *grant)
{
	json_t *source, *target;
	json_int_t device, inode;
	int kind;
	if (json_unpack(value, "[o, o, I, I, i]", &source, &target, &device, &inode, &kind) < 0)
		return false;
	*grant = (struct grant){ wire_to_bytes(source), wire_to_bytes(target), (uint64_t)device,
		                 (uint64_t)inode, kind };
	return grant->source && grant->target;
}

static bool decode_grants(const json_t *array, struct decoded *decoded)
{
	decoded->spec.grants = decoded->grants;
	decoded->spec.grant_count = json_array_size(array);
	if (decoded->spec.grant_count > SANDBOX_GRANTS_MAX)
		return false;
	for (size_t i = 0; i < decoded->spec.grant_count; i++)
		if (!decode_grant(json_array_get(array, i), &decoded->grants[i]))
			return false;
	return true;
}

static json_t *encode_spaces(const struct sandbox_spec *spec)
{
	AUTO_JSON json_t *array = json_array();
	for (size_t i = 0; i < spec->space_count; i++) {
		const struct sandbox_space *space = &spec->spaces[i];
		json_t *value = json_pack("[o, b]", wire_from_bytes(space->name), space->read_only);
		if (json_array_append_new(array, value) < 0)
			return NULL;
	}
	return TAKE(array);
}

static bool decode_spaces(const json_t *array, struct decoded *decoded)
{
	decoded->spec.spaces = decoded->spaces;
	decoded->spec.space_count = json_array_size(array);
	if (decoded->spec.space_count > SANDBOX_SPACES_MAX)
		return false;
	for (size_t i = 0; i < decoded->spec.space_count; i++) {
		const json_t *value = json_array_get(array, i);
		decoded->spaces[i] =
			(struct sandbox_space){ wire_to_bytes(json_array_get(value, 0)),
			                        json_is_true(json_array_get(value, 1)) };
		if (!decoded->spaces[i].name)
			return false;
	}
	return true;
}

json_t *sandbox_spec_encode(const struct sandbox_spec *spec)
{
	/* clang-format off */
	return json_pack("{s:o, s:b, s:b, s:b, s:b, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o*}",
	                 "policy", encode_policy(spec->policy),
	                 "require_hard_landlock", spec->require_hard_landlock,
	                 "operator_policy", spec->operator_policy,
	                 "networked", spec->networked,
	                 "is_residence", spec->has_home_layout,
	                 "caller", encode_caller(&spec->caller),
	                 "grants", encode_grants(spec),
	                 "spaces", encode_spaces(spec),
	                 "workdir", wire_from_bytes(spec->workdir),
	                 "artifacts", wire_from_bytes(spec->artifacts),
	                 "mount", wire_from_bytes(spec->mount),
	                 "store", wire_from_bytes(spec->store),
	                 "rootfs", spec->rootfs ? wire_from_bytes(spec->rootfs) : NULL);
	/* clang-format on */
}

int sandbox_spec_decode(json_t *message, const struct sandbox_spec **out_spec, struct error *err)
{
	struct decoded *decoded = calloc(1, sizeof(*decoded));
	if (!decoded)
		return error_oom(err);
	struct sandbox_spec *spec = &decoded->spec;
	*spec = (struct sandbox_spec){
		.policy = &decoded->policy,
		.require_hard_landlock = json_get_flag(message, "require_hard_landlock"),
		.operator_policy = json_get_flag(message, "operator_policy"),
		.networked = json_get_flag(message, "networked"),
		.has_home_layout = json_get_flag(message, "is_residence"),
		.workdir = wire_to_bytes(json_object_get(message, "workdir")),
		.artifacts = wire_to_bytes(json_object_get(message, "artifacts")),
		.mount = wire_to_bytes(json_object_get(message, "mount")),
		.store = wire_to_bytes(json_object_get(message, "store")),
		.rootfs = wire_to_bytes(json_object_get(message, "rootfs")),
	};
	if (!spec->workdir || !spec->artifacts || !spec->mount || !spec->store ||
	    !decode_policy(json_object_get(message, "policy"), &decoded->policy) ||
	    !decode_caller(json_object_get(message, "caller"), &spec->caller) ||
	    !decode_grants(json_object_get(message, "grants"), decoded) ||
	    !decode_spaces(json_object_get(message, "spaces"), decoded))
		return error_msg(err, EBADMSG, "the sandbox's description is malformed");
	*out_spec = spec;
	return 0;
}
