/* key.c - `jobfs key`: the keys with which tenants use the HTTP API. */
#include <stdio.h>

#include "fs/base/json.h"
#include "fs/base/units.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"
#include "tools/jobfs/display.h"

static int create(const struct invocation *call, struct error *err)
{
	if (!json_object_get(call->request, "tenant")) {
		output_message(
			"say whose key it is: --tenant NAME, where the host's own jobs are those "
			"of 'default'");
		return EXIT_USAGE;
	}
	AUTO_JSON json_t *key = NULL;
	int rc = request_make(call->store, invocation_request(call, "create_key", NULL), NULL, &key,
	                      err);
	if (rc < 0)
		return rc;
	if (call->json) {
		output_json(key);
		return 0;
	}
	output_message("made %s for the tenant '%s'; the key is shown only this once",
	               json_get_text_or_empty(key, "key_id"),
	               json_get_text_or_empty(key, "tenant"));
	printf("%s\n", json_get_text_or_empty(key, "key"));
	return 0;
}

static const struct display_field key_columns[] = {
	{ "KEY", "key_id", display_plain },
	{ "TENANT", "tenant", display_plain },
	{ "STATUS", "status", display_plain },
	{ "CREATED", "created_at", display_time },
	{ "EXPIRES", "expires_at", display_time },
	{ "NOTE", "note", display_plain },
	{ 0 },
};

static int list(const struct invocation *call, struct error *err)
{
	return table_print_listing(call, "keys", key_columns, err);
}

static int revoke_key(const struct invocation *call, struct error *err)
{
	json_t *request = json_pack("{s:s, s:o}", "op", "revoke_key", "key_id",
	                            wire_from_bytes(call->operands[0]));
	return request_make(call->store, request, NULL, NULL, err);
}

static int set_lifetime(struct invocation *call, const char *key, const char *value,
                        struct error *err)
{
	int64_t lifetime = 0;
	int rc = duration_parse(value, &lifetime, err);
	if (rc == 0 && lifetime == 0)
		rc = error_msg(err, ERANGE,
		               "must be more than 0; leave it out for a key that lasts");
	return rc ?: option_set_json(call, key, json_integer(lifetime), err);
}

static const struct option_spec create_options[] = {
	{ "--tenant", "NAME", "whose jobs it reaches; a new name makes a tenant", option_tenant,
	  "tenant" },
	{ "--expires", "DURATION", "let it last for 12h, 30d..., not for ever", set_lifetime,
	  "lifetime" },
	{ "--note", "TEXT", "say what it is for", option_bytes, "note" },
	{ 0 },
};

static const struct cli_command command_key_create = {
	.name = "key create",
	.operands = "",
	.summary = "Make a key, and print it this once",
	.options = create_options,
	.supports_json = true,
	.run = create,
};

static const struct cli_command command_key_ls = {
	.name = "key ls",
	.operands = "",
	.summary = "List the keys by their ids",
	.supports_json = true,
	.run = list,
};

static const struct cli_command command_key_revoke = {
	.name = "key revoke",
	.operands = "KEY_ID",
	.summary = "End a key at once; its tenant's jobs stay",
	.min_operands = 1,
	.max_operands = 1,
	.run = revoke_key,
};

static const struct cli_command *const subcommands[] = {
	&command_key_create,
	&command_key_ls,
	&command_key_revoke,
	NULL,
};

const struct cli_command cmd_key = {
	.name = "key",
	.operands = "COMMAND",
	.summary = "Make, list and revoke keys for the HTTP API",
	.subcommands = subcommands,
};
