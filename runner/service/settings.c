/* settings.c - the keys of config.yaml, their parsers and their defaults. */
#include "runner/service/settings.h"

#include <fcntl.h>
#include <grp.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/io.h"
#include "fs/base/path.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "fs/bucket/address.h"
#include "runner/policy/entries.h"
#include "runner/service/settings_internal.h"

static const char *const default_ignore[] = {
	".git", "node_modules", ".venv", "__pycache__", ".cache", NULL,
};

static int parse_mount_path(const char *text, void *field, struct error *err)
{
	int rc = schema_path(text, field, err);
	if (rc == 0 && strcmp(*(char **)field, "/") == 0)
		return error_msg(err, EINVAL, "'/' can't be a mount point");
	return rc;
}

/* A group's name wins over a number, as in chgrp. getgrnam() is safe here, since the daemon has no
 * other thread yet. */
static int parse_group(const char *text, void *field, struct error *err)
{
	const struct group *group = getgrnam(text);
	uint64_t number = group ? group->gr_gid : 0;
	if (!group && (count_parse(text, &number, NULL) < 0 || number >= NO_GROUP))
		return error_msg(err, EINVAL, "there is no group '%.100s'", text);
	*(gid_t *)field = (gid_t)number;
	return 0;
}

/* Refuses 0, which could mean "for ever" or "not at all": the wrong guess would remove jobs. */
int settings_parse_period(const char *text, void *field, struct error *err)
{
	int rc = schema_duration(text, field, err);
	if (rc == 0 && *(int64_t *)field == 0)
		return error_msg(err, ERANGE, "must be more than 0; leave it out to mean for ever");
	return rc;
}

static int parse_retention(const char *text, void *field, struct error *err)
{
	int rc = settings_parse_period(text, field, err);
	return rc == -ERANGE ? rc : duration_parse_explicit(text, field, err);
}

/* Refuses paths and patterns, which would silently match nothing. */
static int parse_ignored_name(const char *text, void *field, struct error *err)
{
	size_t size = strcspn(text, "/");
	AUTO_FREE char *name = strndup(text, size);
	if (!name)
		return error_oom(err);
	if (!path_is_name(name) || (text[size] && text[size + 1]) || strpbrk(name, "*?"))
		return error_msg(err, EINVAL,
		                 "'%.200s' is not a plain name, such as node_modules: paths and "
		                 "patterns are not supported",
		                 text);
	*(char **)field = TAKE(name);
	return 0;
}

int settings_parse_text(const char *text, void *field, struct error *err)
{
	*(char **)field = strdup(text);
	return *(char **)field ? 0 : error_oom(err);
}

static int finish_network(void *target, struct error *err)
{
	return operator_network_validate(
		&((struct settings_builder *)target)->settings.operator_network, err);
}

static int parse_grace(const char *text, void *field, struct error *err)
{
	if (schema_duration(text, field, NULL) == 0 && *(int64_t *)field < SECOND)
		return error_msg(err, ERANGE, "must be at least 1s");
	return duration_parse_explicit(text, field, err);
}

static int finish_remote(void *target, struct error *err)
{
	const struct bucket_address *address =
		&((struct settings_builder *)target)->settings.remote.address;
	return address->endpoint && address->name
	               ? 0
	               : error_msg(err, EINVAL, "needs an 'endpoint' and a 'bucket'");
}

static int parse_listen(const char *text, void *field, struct error *err)
{
	struct listen_address address;
	return listen_address_parse(text, &address, err) ?: settings_parse_text(text, field, err);
}

static int parse_port_domain(const char *text, void *field, struct error *err)
{
	return port_domain_parse(text, field, err);
}

static int parse_pem_file(const char *text, void *field, struct error *err)
{
	AUTO_FREE char *path = NULL;
	AUTO_BUFFER struct buffer pem = { 0 };
	int rc = schema_path(text, &path, err) ?: io_read_file(AT_FDCWD, path, MIB, &pem, err);
	return rc < 0 ? rc : settings_parse_text(buffer_text(&pem), field, err);
}

static int finish_tls(void *target, struct error *err)
{
	const struct settings *settings = &((struct settings_builder *)target)->settings;
	if (!settings->tls_cert != !settings->tls_key)
		return error_msg(err, EINVAL, "'cert' and 'key' need each other");
	return settings->tls_cert ? tls_pair_check(settings->tls_cert, settings->tls_key, err) : 0;
}

#define FIELD(name) offsetof(struct settings_builder, settings.name)

static const struct schema_key mount_keys[] = {
	{ "path", FIELD(mount_path), .parse = parse_mount_path },
	{ "group", FIELD(mount_group), .parse = parse_group },
	{ "jobs_path", FIELD(jobs_path), .parse = parse_mount_path },
	{ 0 },
};

static const struct schema_key control_keys[] = {
	{ "group", FIELD(control_group), .parse = parse_group },
	{ 0 },
};

/* CEILING_KEY turns a row of the table of limits into a key, if that limit has a ceiling. */
#define KEY_IF_CEILING(member, key, parser) { key, FIELD(ceilings.member), .parse = (parser) },
#define KEY_IF_NO_CEILING(member, key, parser)
#define CEILING_KEY(member, key, unit, section, ceiling, ...)                                      \
	KEY_IF_##ceiling(member, key, PARSE_##unit)

/* clang-format off */
static const struct schema_key limits_keys[] = {
	JOB_LIMIT_TABLE(CEILING_KEY)
	{ "store_bytes", FIELD(store_bytes), .parse = schema_size },
	{ "log_bytes", FIELD(log_bytes), .parse = schema_size },
	{ "jobs", FIELD(jobs), .parse = schema_count },
	{ "space_bytes", FIELD(space_bytes), .parse = schema_size },
	{ "history_bytes", FIELD(history_bytes), .parse = schema_size },
	{ "jobs_per_tenant", FIELD(jobs_per_tenant), .parse = schema_count },
	{ 0 },
};
/* clang-format on */

static const struct schema_key tls_keys[] = {
	{ "cert", FIELD(tls_cert), .parse = parse_pem_file },
	{ "key", FIELD(tls_key), .parse = parse_pem_file },
	{ 0 },
};

static const struct schema_key artifacts_keys[] = {
	{ "ignore", FIELD(ignore), .parse_item = parse_ignored_name },
	{ 0 },
};

static const struct schema_key network_keys[] = {
	{ "mode", FIELD(operator_network.mode), .parse = operator_network_parse_mode },
	{ "allow", FIELD(operator_network.allow), .parse_item = operator_network_parse_allowed },
	{ "hosts", FIELD(operator_network.hosts), .shape = &operator_network_hosts_shape },
	{ "ca_file", FIELD(operator_network.ca_text), .parse = operator_network_parse_ca_file },
	{ 0 },
};

static const struct schema_key remote_keys[] = {
	{ "endpoint", FIELD(remote.address.endpoint), .parse = bucket_address_parse_endpoint },
	{ "bucket", FIELD(remote.address.name), .parse = bucket_address_parse_word },
	{ "prefix", FIELD(remote.address.prefix), .parse = bucket_address_parse_prefix },
	{ "region", FIELD(remote.address.region), .parse = bucket_address_parse_word },
	{ "cache_bytes", FIELD(remote.cache_bytes), .parse = schema_size },
	{ "grace", FIELD(remote.grace), .parse = parse_grace },
	{ 0 },
};

static const struct schema_key settings_keys[] = {
	{ "mount", .keys = mount_keys },
	{ "control", .keys = control_keys },
	{ "default_policy", .parse = settings_parse_default_policy },
	{ "limits", .keys = limits_keys },
	{ "retention", FIELD(retention), .parse = parse_retention },
	{ "artifacts", .keys = artifacts_keys },
	{ "require_hard_landlock", FIELD(require_hard_landlock), .parse = schema_bool },
	{ "allow_sudo", FIELD(allow_sudo), .parse = schema_bool },
	{ "templates", .keys = settings_template_keys, .begin_named = settings_begin_template,
	  .finish = settings_finish_template },
	{ "listen", FIELD(listen), .parse = parse_listen },
	{ "tls", .keys = tls_keys, .finish = finish_tls },
	{ "port_domain", FIELD(port_domain), .parse = parse_port_domain },
	{ "policy_dir", FIELD(policy_dir), .parse = schema_path },
	{ "platform_egress", FIELD(operator_network.platform), .shape = &entries_shape },
	{ "network", .keys = network_keys, .finish = finish_network },
	{ "remote", .keys = remote_keys, .finish = finish_remote },
	{ 0 },
};

static const struct settings defaults = {
	.mount_group = NO_GROUP,
	.control_group = NO_GROUP,
	.port_domain = { DEFAULT_PORT_DOMAIN },
	.store_bytes = INT64_MAX,
	.log_bytes = 64 * MIB,
	.space_bytes = 10 * GIB,
	.history_bytes = 10 * GIB,
	.jobs = 256,
	.allow_sudo = true,
	.remote = { .cache_bytes = 20 * GIB, .grace = SECOND * 24 * 3600 },
};

static int read_settings(struct settings_builder *builder, struct error *err)
{
	AUTO_BUFFER struct buffer path = { 0 }, text = { 0 };
	if (!buffer_printf(&path, "%s/config.yaml", builder->store_path))
		return error_oom(err);
	int rc = io_read_file(AT_FDCWD, path.data, SCHEMA_BYTES_MAX, &text, err);
	if (rc < 0)
		return rc == -ENOENT ? 0 : rc;
	return schema_read(path.data, buffer_text(&text), text.size, settings_keys, builder, err);
}

/* Sets the values that depend on other keys, or whose default needs memory. */
static int complete_settings(struct settings *settings, struct error *err)
{
	settings->remote.retention = settings->retention;
	settings->remote.cache_bytes = MIN(settings->remote.cache_bytes, settings->store_bytes / 2);
	if (settings->ignore)
		return 0;
	AUTO_JSON json_t *names = wire_from_vector(default_ignore);
	settings->ignore = wire_to_vector(names);
	return settings->ignore ? 0 : error_oom(err);
}

int settings_load(const char *store_path, struct settings *out_settings, struct error *err)
{
	struct settings_builder builder = { defaults, store_path };
	int rc = policy_default(&builder.settings.default_policy, err);
	if (rc < 0)
		return rc;
	rc = read_settings(&builder, err) ?: complete_settings(&builder.settings, err);
	settings_free_template_builder(&builder.template);
	if (rc < 0)
		settings_free(&builder.settings);
	else
		*out_settings = builder.settings;
	return rc;
}

void settings_free(struct settings *settings)
{
	bucket_address_free(&settings->remote.address);
	for (size_t i = 0; i < settings->templates.count; i++)
		settings_free_template(&settings->templates.items[i]);
	free(settings->templates.items);
	wire_vector_free(settings->ignore);
	free(settings->mount_path);
	free(settings->jobs_path);
	free(settings->policy_dir);
	free(settings->listen);
	free(settings->tls_cert);
	free(settings->tls_key);
	policy_free(settings->default_policy);
	operator_network_free(&settings->operator_network);
	*settings = defaults;
}
