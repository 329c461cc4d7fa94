#include "runner/spec/mounts.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/wire.h"

int grant_list_add(struct grant **grants, size_t *count, const struct grant *grant,
                   struct error *err)
{
	if (*count >= SANDBOX_GRANTS_MAX)
		return error_msg(err, E2BIG, "more paths than the limit of %d", SANDBOX_GRANTS_MAX);
	struct grant *grown = reallocarray(*grants, *count + 1, sizeof(*grown));
	if (!grown)
		return error_oom(err);
	*grants = grown;
	struct grant *copy = &grown[(*count)++];
	*copy = *grant;
	copy->source = strdup(grant->source);
	copy->target = strdup(grant->target);
	return copy->source && copy->target ? 0 : error_oom(err);
}

void grant_list_free(struct grant *grants, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		free((char *)grants[i].source);
		free((char *)grants[i].target);
	}
	free(grants);
}

json_t *grant_list_encode(const struct grant *grants, size_t count)
{
	AUTO_JSON json_t *array = json_array();
	for (size_t i = 0; i < count; i++) {
		/* clang-format off */
		json_t *item = json_pack("{s:o, s:o, s:I, s:I, s:i}",
		                         "source", wire_from_bytes(grants[i].source),
		                         "target", wire_from_bytes(grants[i].target),
		                         "device", (json_int_t)grants[i].device,
		                         "inode", (json_int_t)grants[i].inode,
		                         "kind", grants[i].kind);
		/* clang-format on */
		if (json_array_append_new(array, item) < 0)
			return NULL;
	}
	return TAKE(array);
}

int grant_list_decode(const json_t *array, struct grant **grants, size_t *count, struct error *err)
{
	if (!json_is_array(array))
		return error_msg(err, EINVAL, "must be an array");
	for (size_t i = 0; i < json_array_size(array); i++) {
		const json_t *item = json_array_get(array, i);
		AUTO_FREE char *source = wire_to_bytes(json_object_get(item, "source"));
		AUTO_FREE char *target = wire_to_bytes(json_object_get(item, "target"));
		uint64_t kind = json_get_count(item, "kind");
		if (!source || !target || *source != '/' || *target != '/' || kind > GRANT_JOB)
			return error_msg(err, EINVAL, "item %zu is malformed", i + 1);
		struct grant grant = { source, target, (uint64_t)json_get_integer(item, "device"),
			               (uint64_t)json_get_integer(item, "inode"),
			               (enum grant_kind)kind };
		int rc = grant_list_add(grants, count, &grant, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

int space_list_add(struct sandbox_space **spaces, size_t *count, const char *word,
                   struct error *err)
{
	const char *mode = strchrnul(word, ':');
	bool read_only = *mode != '\0';
	if (read_only && strcmp(mode, ":ro") != 0)
		return error_msg(err, EINVAL, "'%.100s' is neither NAME nor NAME:ro", word);
	AUTO_FREE char *name = strndup(word, (size_t)(mode - word));
	int rc = name ? id_check("space name", name, err) : error_oom(err);
	if (rc < 0)
		return rc;

	for (size_t i = 0; i < *count; i++) {
		if (strcmp((*spaces)[i].name, name) != 0)
			continue;
		if ((*spaces)[i].read_only == read_only)
			return 0;
		return error_msg(err, EINVAL, "'%s' is given both with and without :ro", name);
	}
	if (*count >= SANDBOX_SPACES_MAX)
		return error_msg(err, EINVAL, "more spaces than the limit of %d",
		                 SANDBOX_SPACES_MAX);
	struct sandbox_space *grown = reallocarray(*spaces, *count + 1, sizeof(*grown));
	if (!grown)
		return error_oom(err);
	*spaces = grown;
	grown[(*count)++] = (struct sandbox_space){ TAKE(name), read_only };
	return 0;
}

void space_list_free(struct sandbox_space *spaces, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free((char *)spaces[i].name);
	free(spaces);
}

json_t *space_list_encode(const struct sandbox_space *spaces, size_t count)
{
	AUTO_JSON json_t *array = json_array();
	for (size_t i = 0; i < count; i++) {
		json_t *word =
			json_sprintf("%s%s", spaces[i].name, spaces[i].read_only ? ":ro" : "");
		if (json_array_append_new(array, word) < 0)
			return NULL;
	}
	return TAKE(array);
}

int space_list_decode(const json_t *array, struct sandbox_space **spaces, size_t *count,
                      struct error *err)
{
	if (!json_is_array(array))
		return error_msg(err, EINVAL, "must be an array");
	for (size_t i = 0; i < json_array_size(array); i++) {
		AUTO_FREE char *word = wire_to_bytes(json_array_get(array, i));
		int rc = space_list_add(spaces, count, word ?: "", err);
		if (rc < 0)
			return rc;
	}
	return 0;
}
