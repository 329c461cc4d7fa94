#include "runner/image/layers/image_config.h"

#include <string.h>

#include "fs/base/cleanup.h"

enum {
	LIST_ITEMS_MAX = 1024
};

static int refuse(const char *key, const char *wanted, struct error *err)
{
	return error_msg(err, EINVAL, "the image's configuration is invalid: %s must be %s", key,
	                 wanted);
}

/* Returns NULL for anything but a string with no NUL. */
static const char *text_of(const json_t *value)
{
	const char *text = json_string_value(value);
	return text && strlen(text) == json_string_length(value) ? text : NULL;
}

/* Docker writes null for a member that has no value. */
static const json_t *member_of(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	return json_is_null(value) ? NULL : value;
}

static int read_text(const json_t *config, const char *key, const char **out_text,
                     struct error *err)
{
	const json_t *value = member_of(config, key);
	const char *text = text_of(value);
	if (value && !text)
		return refuse(key, "a string", err);
	*out_text = text && *text ? text : NULL;
	return 0;
}

static int read_list(const json_t *config, const char *key, const char ***out_list,
                     struct error *err)
{
	const json_t *value = member_of(config, key);
	if (value && !json_is_array(value))
		return refuse(key, "a list of strings", err);
	if (json_array_size(value) > LIST_ITEMS_MAX)
		return error_msg(err, EFBIG, "the image's %s has more than %d strings", key,
		                 LIST_ITEMS_MAX);
	AUTO_FREE const char **list = calloc(json_array_size(value) + 1, sizeof(*list));
	if (!list)
		return error_oom(err);
	for (size_t i = 0; i < json_array_size(value); i++) {
		list[i] = text_of(json_array_get(value, i));
		if (!list[i])
			return refuse(key, "a list of strings", err);
	}
	*out_list = TAKE(list);
	return 0;
}

/* A bare name asks Docker for the caller's own variable, and an image has no claim on those. */
static void drop_bare_names(const char **env)
{
	const char **kept = env;
	for (; *env; env++)
		if (**env != '=' && strchr(*env, '='))
			*kept++ = *env;
	*kept = NULL;
}

static int read_members(const json_t *members, struct image_config *config, struct error *err)
{
	if (members && !json_is_object(members))
		return refuse("config", "an object", err);
	int rc = read_text(members, "User", &config->user, err)
	                 ?: read_text(members, "WorkingDir", &config->working_dir, err);
	if (rc < 0)
		return rc;
	rc = read_list(members, "Entrypoint", &config->entrypoint, err)
	             ?: read_list(members, "Cmd", &config->cmd, err);
	if (rc < 0)
		return rc;
	rc = read_list(members, "Env", &config->env, err);
	if (rc == 0)
		drop_bare_names(config->env);
	return rc;
}

int image_config_parse(const json_t *json, struct image_config *out_config, struct error *err)
{
	if (json && !json_is_object(json))
		return refuse("it", "an object", err);
	struct image_config config = { 0 };
	int rc = read_members(member_of(json, "config"), &config, err);
	if (rc < 0)
		image_config_free(&config);
	else
		*out_config = config;
	return rc;
}

void image_config_free(struct image_config *config)
{
	free(config->env);
	free(config->entrypoint);
	free(config->cmd);
	*config = (struct image_config){ 0 };
}
