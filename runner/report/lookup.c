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

static const char *after(const char *text, const char *start)
{
	return text_starts_any_case(text, start) ? text + strlen(start) : NULL;
}

/* As the path of a URL: without its query and fragment, and with %20 for a space. */
static const char *decode(const char *text, struct buffer *out)
{
	for (; *text && *text != '?' && *text != '#'; text++) {
		char byte = *text;
		if (byte == '%' && isxdigit(text[1]) && isxdigit(text[2]) && !after(text, "%00")) {
			byte = (char)strtol((char[]){ text[1], text[2], '\0' }, NULL, 16);
			text += 2;
		}
		buffer_append(out, &byte, 1);
	}
	return buffer_text(out);
}

static void add_path(struct buffer *keys, const char *beside, const char *path)
{
	AUTO_BUFFER struct buffer place = { 0 };
	path_resolve_lexically(&place, ARTIFACTS_PATH);
	path_resolve_lexically(&place, beside);
	path_resolve_lexically(&place, *beside ? ".." : ".");
	keys->failed |= !path_resolve_lexically(&place, path);
	path_map_home_to_artifacts(&place);
	if (path_within(buffer_text(&place), ARTIFACTS_PATH))
		buffer_add_string(keys, place.data);
}

/* What the target may stand for, the likeliest first, each with its NUL. */
static void list_keys(const struct report_lookup *lookup, const char *target, struct buffer *keys)
{
	if (strnlen(target, TARGET_BYTES_MAX) == TARGET_BYTES_MAX)
		return;
	const char *name = after(target, ARTIFACT_SCHEME);
	const char *path = name ?: after(target, "file://") ?: after(target, "sandbox:") ?: target;
	AUTO_BUFFER struct buffer decoded = { 0 };
	const char *spellings[] = { path, decode(path, &decoded) };
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		add_path(keys, name ? "" : lookup->base, spellings[i]);
		add_path(keys, name ? lookup->base : "", spellings[i]);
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
	bool is_ours = after(target, ARTIFACT_SCHEME) || after(target, "file:") ||
	               after(target, "sandbox:");
	if (after(target, "http:") || after(target, "https:") || after(target, "//"))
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
