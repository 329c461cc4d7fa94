#include "runner/report/lookup.h"

#include <ctype.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "runner/report/markdown_protocol.h"

enum {
	TARGET_BYTES_MAX = 3 * 4096 /* a path with every byte escaped */
};

void report_lookup_free(struct report_lookup *lookup)
{
	json_decref(lookup->wanted);
	json_decref(lookup->ambiguous_names);
}

/* Returns what follows `start` in `text`, or NULL if the text doesn't start so, in any letter
 * case. */
static const char *skip_prefix(const char *text, const char *start)
{
	return text_starts_any_case(text, start) ? text + strlen(start) : NULL;
}

/* Decodes the text as a URL's path: drops its query and fragment, and decodes escapes such as
 * %20. */
static const char *decode_url_path(const char *text, struct buffer *out)
{
	for (; *text && *text != '?' && *text != '#'; text++) {
		char byte = *text;
		if (byte == '%' && isxdigit(text[1]) && isxdigit(text[2]) &&
		    !skip_prefix(text, "%00")) {
			byte = (char)strtol((char[]){ text[1], text[2], '\0' }, NULL, 16);
			text += 2;
		}
		buffer_append(out, &byte, 1);
	}
	return buffer_text(out);
}

/* Adds the key of `path`, taken from the directory of the artifact `beside`, unless it leads out of
 * the artifacts. */
static void add_path(const struct report_lookup *lookup, struct buffer *keys, const char *beside,
                     const char *path)
{
	AUTO_BUFFER struct buffer resolved = { 0 };
	path_resolve_lexically(&resolved, ARTIFACTS_PATH);
	path_resolve_lexically(&resolved, beside);
	path_resolve_lexically(&resolved, *beside ? ".." : ".");
	keys->failed |= !path_resolve_lexically(&resolved, path);
	path_map_to_artifacts(&resolved, json_get_text(lookup->job, "artifacts_dir"));
	if (path_within(buffer_text(&resolved), ARTIFACTS_PATH))
		buffer_add_string(keys, resolved.data);
}

static const char *skip_path_scheme(const char *target)
{
	const char *path = skip_prefix(target, "file://") ?: skip_prefix(target, "sandbox:");
	return path ?: target;
}

/* Lists the keys of `wanted` that a target may stand for, the likeliest first, each with its
 * NUL. */
static void list_keys(const struct report_lookup *lookup, const char *target, struct buffer *keys)
{
	if (strnlen(target, TARGET_BYTES_MAX) == TARGET_BYTES_MAX)
		return;
	const char *name = skip_prefix(target, ARTIFACT_SCHEME);
	const char *path = name ?: skip_path_scheme(target);
	AUTO_BUFFER struct buffer decoded = { 0 };
	const char *spellings[] = { path, decode_url_path(path, &decoded) };
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		add_path(lookup, keys, name ? "" : lookup->base, spellings[i]);
		add_path(lookup, keys, name ? lookup->base : "", spellings[i]);
		if (name && !strchr(spellings[i], '/'))
			buffer_add_string(keys, spellings[i]);
	}
}

int report_lookup_add_target(struct report_lookup *lookup, const char *target, struct error *err)
{
	lookup->wanted = lookup->wanted ?: json_object();
	lookup->ambiguous_names = lookup->ambiguous_names ?: json_object();
	AUTO_BUFFER struct buffer keys = { 0 };
	list_keys(lookup, target, &keys);
	for (const char *key = NULL; (key = buffer_next_string(&keys, key));) {
		if (json_object_set_new_nocheck(lookup->wanted, key, json_null()) < 0)
			return error_oom(err);
	}
	return keys.failed || !lookup->ambiguous_names ? error_oom(err) : 0;
}

int report_lookup_add_targets(struct report_lookup *lookup, const json_t *references,
                              struct error *err)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < json_array_size(references); i++)
		rc = report_lookup_add_target(
			lookup, json_get_text_or_empty(json_array_get(references, i), "target"),
			err);
	return rc;
}

int report_lookup_add_record(void *context, const json_t *record, struct error *err)
{
	struct report_lookup *lookup = context;
	AUTO_BUFFER struct buffer path = { 0 };
	if (!buffer_printf(&path, ARTIFACTS_PATH "/%s", json_get_text_or_empty(record, "path")))
		return error_oom(err);
	const char *keys[] = { json_get_text_or_empty(record, "artifact_id"),
		               json_get_text_or_empty(record, "filename"), path.data };
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const json_t *found = json_object_get(lookup->wanted, keys[i]);
		if (found && json_object_set_new(json_is_null(found) ? lookup->wanted
		                                                     : lookup->ambiguous_names,
		                                 keys[i], json_deep_copy(record)) < 0)
			return error_oom(err);
	}
	return 0;
}

static int check_status(const json_t *record, struct error *err)
{
	const char *status = json_get_text_or_empty(record, "status");
	if (strcmp(status, "rejected") == 0)
		return error_msg(err, EPERM, "it was rejected, and `jobfs events` says why");
	if (strcmp(status, "pending") == 0)
		return error_msg(err, EBUSY, "it is still being written");
	return 0;
}

static int explain_miss(const char *target, bool could_be_inside, struct error *err)
{
	size_t scheme = strspn(target, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
	bool is_ours = skip_prefix(target, ARTIFACT_SCHEME) || skip_prefix(target, "file:") ||
	               skip_prefix(target, "sandbox:");
	if (skip_prefix(target, "http:") || skip_prefix(target, "https:") ||
	    skip_prefix(target, "//"))
		return error_msg(err, ENOENT, "a report loads nothing from the network");
	if (!is_ours && scheme > 0 && target[scheme] == ':')
		return error_msg(err, ENOENT, "a report may not use this kind of URL");
	if (!could_be_inside)
		return error_msg(err, ENOENT, "it is outside the job's artifacts");
	return error_msg(err, ENOENT, "the job has no such artifact");
}

int report_lookup_find(const struct report_lookup *lookup, const char *target,
                       const json_t **out_record, struct error *err)
{
	AUTO_BUFFER struct buffer keys = { 0 };
	list_keys(lookup, target, &keys);
	for (const char *key = NULL; (key = buffer_next_string(&keys, key));) {
		const json_t *record = json_object_get(lookup->wanted, key);
		const json_t *other = json_object_get(lookup->ambiguous_names, key);
		if (!json_is_object(record))
			continue;
		if (other)
			return error_msg(err, ENOTUNIQ,
			                 "several artifacts have that name, such as '%.200s' and "
			                 "'%.200s': give its path",
			                 json_get_text_or_empty(record, "path"),
			                 json_get_text_or_empty(other, "path"));
		int rc = check_status(record, err);
		if (rc == 0)
			*out_record = record;
		return rc;
	}
	return explain_miss(target, keys.size > 0, err);
}
