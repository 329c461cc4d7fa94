#include "fs/artifact/host_path.h"

#include <limits.h>
#include <string.h>

#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "fs/store/tables/event_rows.h"

/* What follows the id in the line of an `artifact.update`, and how each line ends. */
#define UPDATE_TYPE ",\"type\":\"artifact.update\","
#define LINE_END "}}\n"

/* `path` is NULL if it isn't UTF-8. Such a file, and one whose path would be too long to open, is
 * named by its id. An event may come from a bucket, so neither the path nor the id is trusted to
 * stay below the job's directory. */
static json_t *make_path(const char *jobs_path, const char *job_id, const char *artifact_id,
                         const char *path)
{
	if (!text_is_utf8(jobs_path))
		return json_null();
	if (path && !path_has_dotdot(path) &&
	    strlen(jobs_path) + strlen(job_id) + strlen(path) + sizeof("//" VIEW_NAME "/") <=
	            PATH_MAX)
		return json_sprintf("%s/%s/" VIEW_NAME "/%s", jobs_path, job_id, path);
	if (text_starts(artifact_id, "art_") && path_is_name(artifact_id))
		return json_sprintf("%s/%s/%s", jobs_path, job_id, artifact_id);
	return json_null();
}

bool host_path_add_to_record(const char *jobs_path, json_t *record)
{
	const char *path = json_get_text(record, "path_hex") ? NULL : json_get_text(record, "path");
	return json_object_set_new(record, "host_path",
	                           make_path(jobs_path, json_get_text_or_empty(record, "job_id"),
	                                     json_get_text_or_empty(record, "artifact_id"),
	                                     path)) == 0;
}

/* The string that follows the first `key` in a line, or NULL. Inside a string every quote is
 * escaped, so no value can pass for a key. Parsing the whole line would take far longer. */
static json_t *find_string(const char *line, size_t size, const char *key)
{
	const char *found = memmem(line, size, key, strlen(key));
	if (!found)
		return NULL;
	const char *quote = found + strlen(key) - 1;
	return json_loadb(quote, size - (size_t)(quote - line),
	                  JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
}

static bool is_update(const char *line, size_t size)
{
	return text_starts(line + strcspn(line, ",\n"), UPDATE_TYPE) &&
	       memcmp(line + size - strlen(LINE_END), LINE_END, strlen(LINE_END)) == 0;
}

static void add_to_line(const char *jobs_path, const char *job_id, const char *line, size_t size,
                        struct buffer *out)
{
	AUTO_JSON json_t *id =
		is_update(line, size) ? find_string(line, size, "\"artifact_id\":\"") : NULL;
	if (!id) {
		buffer_append(out, line, size);
		return;
	}
	AUTO_JSON json_t *path = find_string(line, size, "\"path\":\"");
	AUTO_JSON json_t *hex = find_string(line, size, "\"path_hex\":\"");
	AUTO_JSON json_t *host_path = make_path(jobs_path, job_id, json_string_value(id),
	                                        hex ? NULL : json_string_value(path));
	buffer_append(out, line, size - strlen(LINE_END));
	buffer_printf(out, ",\"host_path\":");
	if (!buffer_append_json(out, host_path, EVENT_JSON | JSON_ENCODE_ANY))
		out->failed = true;
	buffer_printf(out, LINE_END);
}

void host_path_add_to_events(const char *jobs_path, const char *job_id, const struct buffer *lines,
                             struct buffer *out)
{
	for (size_t at = 0, size; at < lines->size; at += size) {
		const char *line = lines->data + at, *end = memchr(line, '\n', lines->size - at);
		size = end ? (size_t)(end - line) + 1 : lines->size - at;
		add_to_line(jobs_path, job_id, line, size, out);
	}
}
