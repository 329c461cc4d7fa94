#include "runner/policy/operator_network.h"

#include <fcntl.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "runner/policy/entries.h"
#include "runner/policy/network_internal.h"

bool operator_network_allows(const struct operator_network *operator_network, const char *host)
{
	for (char **allowed = operator_network->allow; host && allowed && *allowed; allowed++)
		if (operator_network->mode == NETWORK_MODE_ALLOWLIST &&
		    host_matches(*allowed, host))
			return true;
	return operator_network->mode == NETWORK_MODE_OPEN;
}

static int check_host(const struct operator_network *operator_network, const char *key,
                      const char *host, struct error *err)
{
	if (operator_network_allows(operator_network, host))
		return 0;
	return error_msg(err, EPERM, "the policy's entry '%s' grants %s, but the store's %s", key,
	                 host ?: "addresses without a host",
	                 operator_network->mode == NETWORK_MODE_BLOCKED
	                         ? "network.mode is blocked"
	                         : "network.allow doesn't have that");
}

const char *operator_network_find_port_mismatch(const struct operator_network *operator_network,
                                                const char *host, json_int_t port)
{
	const char *name;
	json_t *open_port;
	json_object_foreach (operator_network->ports, name, open_port)
		if (host && host_matches(host, name) && port != json_integer_value(open_port))
			return name;
	return NULL;
}

static int check_ports(const struct operator_network *operator_network, const char *key,
                       const json_t *endpoint, struct error *err)
{
	EACH_ITEM (item, json_object_get(endpoint, "ports")) {
		json_int_t port = json_integer_value(item.value);
		const char *name = operator_network_find_port_mismatch(
			operator_network, json_get_text(endpoint, "host"), port);
		if (name)
			return error_msg(
				err, EPERM,
				"the policy's entry '%s' grants %s port %lld, but the store's "
				"network.hosts has that name only for port %lld",
				key, name, port, json_get_integer(operator_network->ports, name));
	}
	return 0;
}

/* Adds one of a policy's entries. A job's record has the operator's entries and is a policy file
 * too, so such an entry is accepted if it is unchanged. */
static int add_entry(const struct operator_network *operator_network, json_t *entries,
                     const char *key, json_t *entry, struct error *err)
{
	if (text_starts(key, PLATFORM_PREFIX)) {
		if (json_equal(json_object_get(entries, key), entry))
			return 0;
		return error_msg(err, EPERM,
		                 "the policy's entry '%s' has a name that is kept for the store's "
		                 "platform_egress",
		                 key);
	}
	EACH_ITEM (fields, json_object_get(entry, "endpoints")) {
		int rc = check_host(operator_network, key, json_get_text(fields.value, "host"), err)
		                 ?: check_ports(operator_network, key, fields.value, err);
		if (rc < 0)
			return rc;
	}
	return json_object_set(entries, key, entry) < 0 ? error_oom(err) : 0;
}

int operator_network_apply(const struct operator_network *operator_network,
                           const struct policy *policy, const struct policy *source,
                           struct policy **out_policy, struct error *err)
{
	AUTO_JSON json_t *entries = json_object();
	if (!entries)
		return error_oom(err);
	const char *key;
	json_t *entry;
	json_object_foreach (operator_network->platform, key, entry) {
		char name[sizeof(PLATFORM_PREFIX) + ENTRY_NAME_MAX];
		(void)snprintf(name, sizeof(name), PLATFORM_PREFIX "%s", key);
		if (json_object_set(entries, name, entry) < 0)
			return error_oom(err);
	}
	json_object_foreach (source->network, key, entry) {
		int rc = add_entry(operator_network, entries, key, entry, err);
		if (rc < 0)
			return rc;
	}
	int rc = entries_check_size(entries, err);
	if (rc < 0)
		return error_wrap(err, rc, "network_policies with the store's platform_egress");
	return policy_with_network(policy, entries, out_policy, err);
}

static int parse_name(const char *text, json_t **out_value, struct error *err)
{
	char host[HOST_SIZE];
	int rc = host_normalize(text, host, err);
	if (rc == 0 && host_address(host, &(struct in6_addr){ 0 }))
		return error_msg(err, EINVAL, "'%s' is an address: write NAME: ADDRESS", host);
	*out_value = rc == 0 ? json_string(host) : NULL;
	return rc;
}

/* Gives [address, port or 0], which operator_network_validate() takes apart. */
static int parse_address(const char *text, json_t **out_value, struct error *err)
{
	const char *colon = strrchr(text, ':');
	bool has_port = colon && (colon == strchr(text, ':') || colon[-1] == ']');
	AUTO_FREE char *address = strndup(text, has_port ? (size_t)(colon - text) : strlen(text));
	if (!address)
		return error_oom(err);
	char host[HOST_SIZE];
	uint64_t port = 0;
	if (host_normalize(address, host, NULL) < 0 ||
	    !host_address(host, &(struct in6_addr){ 0 }) ||
	    (has_port &&
	     (count_parse(colon + 1, &port, NULL) < 0 || port == 0 || port > UINT16_MAX)))
		return error_msg(err, EINVAL,
		                 "'%.100s' is not an address, such as 127.0.0.1 or 127.0.0.1:8000",
		                 text);
	*out_value = json_pack("[s, I]", host, (json_int_t)port);
	return 0;
}

const struct shape operator_network_hosts_shape = {
	.named = &(const struct shape){ .parse = parse_address },
	.parse_name = parse_name,
};

int operator_network_parse_mode(const char *text, void *field, struct error *err)
{
	static const char *const names[] = { "open", "allowlist", "blocked" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strcasecmp(text, names[i]) == 0) {
			*(enum network_mode *)field = (enum network_mode)i;
			return 0;
		}
	}
	return error_msg(err, EINVAL, "'%.60s' is not one of open, allowlist, blocked", text);
}

int operator_network_parse_allowed(const char *text, void *field, struct error *err)
{
	char pattern[HOST_SIZE];
	int rc = host_normalize_pattern(text, pattern, err);
	if (rc < 0)
		return rc;
	*(char **)field = strdup(pattern);
	return *(char **)field ? 0 : error_oom(err);
}

/* Only certificates are kept: jobs can read the result, and such files often have a key too. */
static void keep_certificates(struct buffer *out, const char *text)
{
	static const char begin[] = "-----BEGIN CERTIFICATE-----",
			  end[] = "-----END CERTIFICATE-----";
	static const char base64[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/= \t\r\n";
	for (const char *at = strstr(text, begin); at; at = strstr(at, begin)) {
		at += strlen(begin);
		size_t size = strspn(at, base64);
		if (text_starts(at + size, end))
			buffer_printf(out, "%s%.*s%s\n", begin, (int)size, at, end);
	}
}

int operator_network_parse_ca_file(const char *text, void *field, struct error *err)
{
	AUTO_FREE char *path = NULL;
	AUTO_BUFFER struct buffer file = { 0 }, kept = { 0 };
	int rc = schema_path(text, &path, err) ?: io_read_file(AT_FDCWD, path, 4 * MIB, &file, err);
	if (rc < 0)
		return rc;
	keep_certificates(&kept, buffer_text(&file));
	if (kept.size == 0 && !kept.failed)
		return error_msg(err, EINVAL, "'%.200s' has no certificate in PEM form", path);
	*(char **)field = buffer_take(&kept);
	return *(char **)field ? 0 : error_oom(err);
}

int operator_network_validate(struct operator_network *operator_network, struct error *err)
{
	/* In open mode the list would limit nothing, and the operator wouldn't know. */
	if (operator_network->mode == NETWORK_MODE_OPEN && operator_network->allow &&
	    *operator_network->allow)
		return error_msg(err, EINVAL, "'allow' needs 'mode: allowlist'");
	operator_network->ports = json_object();
	const char *name;
	json_t *pair;
	json_object_foreach (operator_network->hosts, name, pair) {
		json_t *port = json_array_get(pair, 1);
		if ((json_integer_value(port) &&
		     json_object_set(operator_network->ports, name, port) < 0) ||
		    json_object_set(operator_network->hosts, name, json_array_get(pair, 0)) < 0)
			return error_oom(err);
	}
	return 0;
}

void operator_network_free(struct operator_network *operator_network)
{
	wire_vector_free(operator_network->allow);
	json_decref(operator_network->platform);
	json_decref(operator_network->hosts);
	json_decref(operator_network->ports);
	free(operator_network->ca_text);
	*operator_network = (struct operator_network){ 0 };
}
