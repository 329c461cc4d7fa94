#include "runner/spec/job_spec.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "fs/base/wire.h"
#include "runner/spec/fields.h"

void job_spec_free(struct job_spec *spec)
{
	EACH_SPEC_FIELD (field)
		if (field->type->free)
			field->type->free(spec, field);
	*spec = (struct job_spec){ 0 };
}

json_t *job_spec_encode(const struct job_spec *spec, unsigned omitted_traits)
{
	AUTO_JSON json_t *object = json_object();
	EACH_SPEC_FIELD (field) {
		if (field->traits & omitted_traits)
			continue;
		json_t *value = field->type->encode(spec, field);
		if (!json_is_null(value) && json_object_set_new(object, field->key, value) < 0)
			return NULL;
	}
	return TAKE(object);
}

int job_spec_decode(const json_t *object, enum spec_setter setter, struct job_spec *spec,
                    struct error *err)
{
	EACH_SPEC_FIELD (field) {
		const json_t *value = json_object_get(object, field->key);
		if (!value)
			continue;
		if (field->setter < setter)
			return error_msg(err, EPERM, "%s: this caller may not set it", field->key);
		int rc = field->type->decode(spec, field, value, err);
		if (rc < 0)
			return error_wrap(err, rc, "%s", field->key);
	}
	return 0;
}

int policy_source_decode(const json_t *object, struct policy_source *source, struct error *err)
{
	const json_t *text = json_object_get(object, "text");
	source->name = wire_to_bytes(json_object_get(object, "name"));
	source->text = wire_to_bytes(text);
	if (!source->name || (text && !source->text))
		return error_msg(err, EINVAL, "the policy's name or text is malformed");
	return 0;
}

json_t *policy_source_encode(const struct policy_source *source)
{
	json_t *name = wire_from_bytes(source->name);
	if (!source->text)
		return json_pack("{s:o}", "name", name);
	return json_pack("{s:o, s:o}", "name", name, "text", wire_from_bytes(source->text));
}

void policy_source_free(struct policy_source *source)
{
	free(TAKE(source->name));
	free(TAKE(source->text));
}

int pair_check(const char *pair, struct error *err)
{
	if (*pair == '=' || !strchr(pair, '='))
		return error_msg(err, EINVAL, "'%.100s' is not of the form NAME=VALUE", pair);
	return 0;
}

int user_check(const char *user, struct error *err)
{
	if (!*user || strlen(user) > USER_TEXT_MAX)
		return error_msg(err, EINVAL, "needs a name or a uid, of at most %d bytes",
		                 USER_TEXT_MAX);
	return 0;
}

int artifacts_dir_parse(const char *path, char **out_path, struct error *err)
{
	static const char *const reserved[] = { ARTIFACTS_PATH, SPACES_PATH, "/inputs", "/proc",
		                                "/dev" };
	if (*path != '/' || strlen(path) > ARTIFACTS_DIR_BYTES_MAX)
		return error_msg(err, EINVAL,
		                 "'%.100s' isn't an absolute path of at most %d bytes, such as "
		                 "/workspace",
		                 path, ARTIFACTS_DIR_BYTES_MAX);
	AUTO_BUFFER struct buffer clean = { 0 };
	if (!path_resolve_lexically(&clean, path))
		return error_oom(err);
	/* A directory below these is fine. */
	bool is_reserved = strcmp(clean.data, "/") == 0 || strcmp(clean.data, "/tmp") == 0 ||
	                   strcmp(clean.data, "/sandbox") == 0 || strcmp(clean.data, "/etc") == 0;
	for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
		is_reserved |= path_within(clean.data, reserved[i]);
	if (is_reserved && strcmp(clean.data, ARTIFACTS_PATH) != 0)
		return error_msg(err, EINVAL,
		                 "'%.100s' is the sandbox's own: choose a path such as /workspace",
		                 path);
	*out_path = buffer_take(&clean);
	return 0;
}

int labels_add(json_t *labels, const char *pair, struct error *err)
{
	int rc = pair_check(pair, err);
	if (rc < 0)
		return rc;
	size_t size = strcspn(pair, "=");
	if (json_object_setn_new(labels, pair, size, json_string(pair + size + 1)) < 0)
		return error_msg(err, EINVAL, "'%.100s' is not valid UTF-8", pair);
	return 0;
}

int labels_check(const json_t *labels, struct error *err)
{
	if (labels && !json_is_object(labels))
		return error_msg(err, EINVAL, "the labels aren't an object");
	if (json_object_size(labels) > LABELS_MAX)
		return error_msg(err, E2BIG, "a job may have at most %d labels", LABELS_MAX);
	const char *key;
	json_t *value;
	json_object_foreach ((json_t *)labels, key, value)
		if (!*key || strlen(key) > LABEL_KEY_MAX || !json_is_string(value) ||
		    json_string_length(value) > LABEL_VALUE_MAX)
			return error_msg(err, EINVAL,
			                 "the label '%.40s' needs a name of 1 to %d bytes "
			                 "and a value of at most %d",
			                 key, LABEL_KEY_MAX, LABEL_VALUE_MAX);
	return 0;
}

size_t vector_count(const char *const *vector)
{
	size_t count = 0;
	while (vector && vector[count])
		count++;
	return count;
}

int vector_append(char ***vector, const char *word, struct error *err)
{
	size_t count = vector_count((const char *const *)*vector);
	char **grown = reallocarray(*vector, count + 2, sizeof(*grown));
	if (!grown)
		return error_oom(err);
	*vector = grown;
	grown[count] = strdup(word);
	grown[count + 1] = NULL;
	return grown[count] ? 0 : error_oom(err);
}

char **vector_join(const char *const *const *vectors, size_t count)
{
	size_t total = 0, used = 0;
	for (size_t i = 0; i < count; i++)
		total += vector_count(vectors[i]);
	char **joined = calloc(total + 1, sizeof(char *));
	for (size_t i = 0; joined && i < count; i++) {
		for (const char *const *word = vectors[i]; joined && word && *word; word++) {
			joined[used] = strdup(*word);
			if (!joined[used++])
				wire_vector_free(TAKE(joined));
		}
	}
	return joined;
}
