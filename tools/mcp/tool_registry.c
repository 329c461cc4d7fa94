#include "tools/mcp/tool_registry.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"

static const char tools_json[] =
#include "tools/mcp/tools.json.inc"
	;

#define HANDLER(name)                                                                              \
	{                                                                                          \
		"sandbox_" #name, tool_##name                                                      \
	}

static const struct {
	const char *name;
	tool_handler *handle;
} handlers[] = {
	HANDLER(create),         HANDLER(list),        HANDLER(info),
	HANDLER(kill),           HANDLER(set_timeout), HANDLER(commands_run),
	HANDLER(commands_kill),  HANDLER(files_write), HANDLER(files_read),
	HANDLER(files_download), HANDLER(files_list),  HANDLER(get_port_url),
	HANDLER(artifacts_list),
};

json_t *tool_registry_load(const char *prefix)
{
	AUTO_BUFFER struct buffer text = { 0 };
	for (const char *byte = tools_json; *byte; byte++)
		buffer_append(&text, *byte == '@' ? prefix : byte,
		              *byte == '@' ? strlen(prefix) : 1);
	AUTO_JSON json_t *registry = text.failed ? NULL : json_loads(text.data, 0, NULL);
	const json_t *tools = json_object_get(registry, "tools");
	for (size_t i = 0; i < json_array_size(tools); i++) {
		const json_t *schema = json_object_get(json_array_get(tools, i), "inputSchema");
		if (json_object_update_missing(json_object_get(schema, "properties"),
		                               json_object_get(registry, "sharedProperties")) < 0)
			return NULL;
	}
	return TAKE(registry);
}

static tool_handler *handler_of(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
		if (strcmp(handlers[i].name, name) == 0)
			return handlers[i].handle;
	return NULL;
}

int tool_registry_find(const struct mcp_server *server, const char *name, struct mcp_tool *out_tool,
                       struct error *err)
{
	AUTO_BUFFER struct buffer names = { 0 };
	const json_t *tools = json_object_get(server->tool_registry, "tools");
	for (size_t i = 0; i < json_array_size(tools); i++) {
		const json_t *tool = json_array_get(tools, i);
		const char *tool_name = json_get_text(tool, "name");
		if (strcmp(tool_name, name) == 0) {
			*out_tool = (struct mcp_tool){ json_object_get(tool, "inputSchema"),
				                       handler_of(name + strlen(server->prefix)) };
			return 0;
		}
		buffer_printf(&names, "%s%s", i ? ", " : "", tool_name);
	}
	return error_msg(err, ENOENT, "there is no tool '%.100s': use one of %s", name,
	                 buffer_text(&names));
}

static int check_integer(const json_t *schema, const json_t *value, struct error *err)
{
	json_int_t minimum = mcp_integer_or(schema, "minimum", 0),
		   maximum = mcp_integer_or(schema, "maximum", 0);
	double number = json_number_value(value);
	if (json_is_number(value) && number >= (double)minimum && number <= (double)maximum &&
	    number == (double)(json_int_t)number)
		return 0;
	return error_msg(err, EINVAL, "must be a whole number from %lld to %lld%s", minimum,
	                 maximum, json_is_string(value) ? ", not a string" : "");
}

static int check_value(const json_t *schema, const char *name, const json_t *value,
                       struct error *err)
{
	const char *type = json_get_text(schema, "type");
	if (strcmp(type, "integer") == 0)
		return check_integer(schema, value, err);
	if (strcmp(type, "boolean") == 0)
		return json_is_boolean(value) ? 0 : error_msg(err, EINVAL, "must be true or false");
	if (!json_is_string(value))
		return error_msg(err, EINVAL, "must be a string");
	if (strlen(json_string_value(value)) != json_string_length(value) &&
	    strcmp(name, "content") != 0)
		return error_msg(err, EINVAL, "can't have a NUL");
	return 0;
}

static int error_unknown(json_t *properties, const char *name, struct error *err)
{
	AUTO_BUFFER struct buffer names = { 0 };
	for (void *at = json_object_iter(properties); at;
	     at = json_object_iter_next(properties, at))
		buffer_printf(&names, "%s%s", names.size ? ", " : "", json_object_iter_key(at));
	return error_msg(err, EINVAL, "there is no argument '%.100s': this tool takes %s", name,
	                 names.data ?: "none");
}

int tool_registry_check_arguments(const struct mcp_tool *tool, const json_t *arguments,
                                  struct error *err)
{
	json_t *properties = json_object_get(tool->schema, "properties"), *value;
	const json_t *required = json_object_get(tool->schema, "required");
	const char *name;
	json_object_foreach ((json_t *)arguments, name, value) {
		const json_t *schema = json_object_get(properties, name);
		if (!schema)
			return error_unknown(properties, name, err);
		int rc = json_is_null(value) ? 0 : check_value(schema, name, value, err);
		if (rc < 0)
			return error_wrap(err, rc, "%s", name);
	}
	for (size_t i = 0; i < json_array_size(required); i++) {
		name = json_string_value(json_array_get(required, i));
		if (json_is_null(json_object_get(arguments, name) ?: json_null()))
			return error_msg(err, EINVAL, "%s: is required", name);
	}
	return 0;
}
