/* secret.c - parses and checks secrets and the hosts that they are bound to. */
#include "runner/job/network/secret.h"

#include <ctype.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "runner/egress/protocol.h"
#include "runner/policy/host.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

static int parse_name(const char *binding, char out_name[SECRET_NAME_MAX + 1], struct error *err)
{
	size_t size = strspn(binding, NAME_CHARACTERS);
	if (size == 0 || size > SECRET_NAME_MAX || isdigit((unsigned char)*binding) ||
	    binding[size] != '@')
		return error_msg(
			err, EINVAL,
			"a secret is given as VAR@HOST[,HOST], where VAR is the name of an "
			"environment variable and not its value");
	(void)snprintf(out_name, SECRET_NAME_MAX + 1, "%.*s", (int)size, binding);
	return 0;
}

static int add_hosts(json_t *hosts, const char *binding, struct error *err)
{
	AUTO_FREE char *list = strdup(strchr(binding, '@') + 1);
	if (!list)
		return error_oom(err);
	for (char *rest = list, *text; (text = strsep(&rest, ","));) {
		char host[HOST_SIZE];
		if (host_normalize(text + strspn(text, " "), host, NULL) < 0)
			return error_msg(
				err, EINVAL,
				"a secret is bound to hosts such as api.github.com, with no "
				"scheme, port, path or wildcard, and not to '%.100s'",
				text);
		if (json_array_size(hosts) == SECRET_HOSTS_MAX)
			return error_msg(err, E2BIG, "a secret may be bound to %d hosts",
			                 SECRET_HOSTS_MAX);
		if (json_array_append_new(hosts, json_string(host)) < 0)
			return error_oom(err);
	}
	return 0;
}

int secret_check_binding(const char *binding, struct error *err)
{
	char name[SECRET_NAME_MAX + 1];
	AUTO_JSON json_t *hosts = json_array();
	return parse_name(binding, name, err) ?: add_hosts(hosts, binding, err);
}

static int check_value(const char *name, const char *value, struct error *err)
{
	if (!*value)
		return error_msg(err, EINVAL, "the secret %s is empty", name);
	if (strlen(value) > SECRET_VALUE_MAX)
		return error_msg(err, E2BIG, "the secret %s is longer than the limit of %d bytes",
		                 name, SECRET_VALUE_MAX);
	for (; *value; value++)
		if (iscntrl((unsigned char)*value))
			return error_msg(
				err, EINVAL,
				"the secret %s has a line end or another control character, "
				"which no header can carry",
				name);
	return 0;
}

int secret_add(json_t *set, const struct job_secret *secret, struct error *err)
{
	char name[SECRET_NAME_MAX + 1];
	int rc = parse_name(secret->binding, name, err) ?: check_value(name, secret->value, err);
	if (rc != 0)
		return rc;
	if (!json_object_get(set, name) &&
	    json_object_set_new(set, name,
	                        json_pack("{s:s, s:o, s:[]}", "name", name, "value",
	                                  wire_from_bytes(secret->value), "hosts")) < 0)
		return error_oom(err);
	if (json_object_size(set) > SECRETS_MAX)
		return error_msg(err, E2BIG, "a job may have %d secrets", SECRETS_MAX);
	return add_hosts(json_object_get(json_object_get(set, name), "hosts"), secret->binding,
	                 err);
}

int secret_add_from_template(json_t *set, char *const *bindings, struct error *err)
{
	AUTO_JSON json_t *own = json_copy(set);
	if (!own)
		return error_oom(err);
	int rc = 0;
	for (; rc == 0 && bindings && *bindings; bindings++) {
		char name[SECRET_NAME_MAX + 1];
		rc = parse_name(*bindings, name, err);
		if (rc != 0 || json_object_get(own, name))
			continue;
		const char *value = getenv(name);
		if (!value)
			return error_msg(
				err, ENOENT,
				"the template's secret %s is not in the daemon's environment: "
				"run `jobfs stop` and start it again with that set, or give it to "
				"its service",
				name);
		rc = secret_add(set, &(struct job_secret){ *bindings, value }, err);
	}
	return rc;
}
