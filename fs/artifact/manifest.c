#include "fs/artifact/manifest.h"

#include <stdarg.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"

enum {
	ENTRIES_MAX = 20000,
	PATH_BYTES_MAX = 4096,
	TITLE_BYTES_MAX = 1024,
	CAPTION_BYTES_MAX = 8192,
	SOURCES_MAX = 256,
	WARNINGS_MAX = 100,
};

struct manifest {
	struct buffer entries; /* struct manifest_entry */
	struct buffer owned;   /* The allocations (void *) that the entries point to. */
	json_t *index;         /* Maps a path to its index in `entries`. */
};

struct manifest_parser {
	struct manifest *manifest;
	manifest_warning_fn *warn;
	void *context;
	const char *artifacts_dir;
	const char *subject; /* The path that warnings are about. */
	size_t number;       /* The number of the current entry, from 1. */
	size_t warnings;
	bool out_of_memory;
};

bool manifest_count_warning(size_t *count, manifest_warning_fn *warn, void *context)
{
	if (*count == WARNINGS_MAX)
		warn(context, MANIFEST_NAME, "manifest_more_warnings",
		     MANIFEST_NAME " has further faults, which are not listed");
	return (*count)++ < WARNINGS_MAX;
}

static PRINTF_LIKE(3, 4) void warn_of_entry(struct manifest_parser *parser, const char *reason_code,
                                            const char *format, ...)
{
	if (!manifest_count_warning(&parser->warnings, parser->warn, parser->context))
		return;
	char fault[512];
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(fault, sizeof(fault), format, arguments);
	va_end(arguments);
	AUTO_BUFFER struct buffer reason = { 0 };
	buffer_printf(&reason, "entry %zu of " MANIFEST_NAME ": ", parser->number);
	parser->warn(parser->context, parser->subject, reason_code, text_as_utf8(&reason, fault));
}

#define warn_of_field(parser, ...) warn_of_entry(parser, "manifest_field_invalid", __VA_ARGS__)

/* Makes the manifest own an allocation, and returns it. NULL for no memory. */
static void *own(struct manifest_parser *parser, void *memory)
{
	if (memory && buffer_append(&parser->manifest->owned, &memory, sizeof(memory)))
		return memory;
	free(memory);
	parser->out_of_memory = true;
	return NULL;
}

/* Matches the name in any letter case. A null counts as absent. */
static json_t *get_member(json_t *object, const char *name)
{
	const char *key;
	json_t *value;
	json_object_foreach (object, key, value)
		if (strcasecmp(key, name) == 0 && !json_is_null(value))
			return value;
	return NULL;
}

static bool is_word(const json_t *value, const char *word)
{
	return json_is_string(value) && strcasecmp(json_string_value(value), word) == 0;
}

static bool is_path(const json_t *value)
{
	return json_string_length(value) > 0 && json_string_length(value) <= PATH_BYTES_MAX;
}

static const char *absolute_path(struct manifest_parser *parser, const json_t *path,
                                 bool is_artifact)
{
	struct buffer place = { 0 };
	path_resolve_lexically(&place, ARTIFACTS_PATH);
	path_resolve_lexically(&place, json_string_value(path));
	if (is_artifact)
		path_map_to_artifacts(&place, parser->artifacts_dir);
	buffer_shrink(&place);
	return own(parser, buffer_take(&place));
}

static const char *read_path(struct manifest_parser *parser, json_t *item)
{
	json_t *value = get_member(item, "path");
	if (!is_path(value)) {
		warn_of_entry(parser, "manifest_entry_invalid",
		              "it must be an object with a \"path\" of 1 to %d bytes",
		              PATH_BYTES_MAX);
		return NULL;
	}
	parser->subject = json_string_value(value);
	const char *path = absolute_path(parser, value, true);
	if (path && text_starts(path, ARTIFACTS_PATH "/"))
		return path + strlen(ARTIFACTS_PATH "/");
	warn_of_entry(parser, "manifest_path_outside", "its path is outside " ARTIFACTS_PATH);
	return NULL;
}

static const char *read_kind(struct manifest_parser *parser, json_t *item)
{
	static const char *const kinds[] = { "image",    "table", "dataset", "notebook",
		                             "document", "text",  "archive", "other" };
	json_t *value = get_member(item, "kind");
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (is_word(value, kinds[i]))
			return kinds[i];
	if (value)
		warn_of_field(parser, "\"kind\" must be image, table, dataset, notebook, "
		                      "document, text, archive or other");
	return NULL;
}

static const char *read_text(struct manifest_parser *parser, json_t *item, const char *name,
                             size_t limit)
{
	json_t *value = get_member(item, name);
	if (json_is_string(value) && json_string_length(value) <= limit)
		return own(parser, strdup(json_string_value(value)));
	if (value)
		warn_of_field(parser, "\"%s\" must be a string of at most %zu bytes", name, limit);
	return NULL;
}

static bool read_inline(struct manifest_parser *parser, json_t *item)
{
	json_t *value = get_member(item, "inline");
	if (json_is_true(value) || is_word(value, "true"))
		return true;
	if (value && !json_is_false(value) && !is_word(value, "false"))
		warn_of_field(parser, "\"inline\" must be true or false");
	return false;
}

static void read_sources(struct manifest_parser *parser, json_t *item, struct manifest_entry *entry)
{
	static const char *const none[] = { NULL };
	json_t *list = get_member(item, "source_files");
	size_t count = json_is_array(list) ? json_array_size(list) : 1;
	entry->source_files = entry->source_names = none;
	if (!list || count == 0)
		return;
	if (count > SOURCES_MAX) {
		warn_of_field(parser, "\"source_files\" has more than %d paths", SOURCES_MAX);
		return;
	}
	const char **paths = own(parser, calloc(count + 1, sizeof(*paths)));
	const char **names = own(parser, calloc(count + 1, sizeof(*names)));
	for (size_t i = 0, kept = 0; paths && names && i < count; i++) {
		json_t *value = json_is_array(list) ? json_array_get(list, i) : list;
		if (!is_path(value)) {
			warn_of_field(parser, "\"source_files\" must be paths of 1 to %d bytes",
			              PATH_BYTES_MAX);
			continue;
		}
		paths[kept] = absolute_path(parser, value, false);
		names[kept++] = own(parser, strdup(json_string_value(value)));
	}
	entry->source_files = paths;
	entry->source_names = names;
}

static void check_names(struct manifest_parser *parser, json_t *item)
{
	static const char *const names[] = { "path",    "kind",   "title",
		                             "caption", "inline", "source_files" };
	const char *key;
	json_t *value;
	json_object_foreach (item, key, value) {
		bool known = false;
		for (size_t i = 0; i < ARRAY_SIZE(names); i++)
			known |= strcasecmp(key, names[i]) == 0;
		if (!known)
			warn_of_field(parser,
			              "\"%.64s\" is none of path, kind, title, caption, inline "
			              "and source_files",
			              key);
	}
}

/* A script that runs again may append its entries again, so the last one counts. */
static void add_entry(struct manifest_parser *parser, const struct manifest_entry *entry)
{
	struct manifest *manifest = parser->manifest;
	json_t *place = json_object_get(manifest->index, entry->path);
	if (place) {
		warn_of_entry(parser, "manifest_entry_repeated",
		              "it replaces an earlier one for its path");
		struct manifest_entry *all =
			BUFFER_ITEMS(&manifest->entries, struct manifest_entry);
		all[json_integer_value(place)] = *entry;
		return;
	}
	place = json_integer((json_int_t)manifest_count(manifest));
	if (json_object_set_new(manifest->index, entry->path, place) < 0 ||
	    !buffer_append(&manifest->entries, entry, sizeof(*entry)))
		parser->out_of_memory = true;
}

static void read_entry(struct manifest_parser *parser, json_t *item)
{
	parser->number++;
	parser->subject = MANIFEST_NAME;
	struct manifest_entry entry = { .path = read_path(parser, item) };
	if (!entry.path)
		return;
	entry.written_path = own(parser, strdup(parser->subject));
	entry.kind = read_kind(parser, item);
	entry.title = read_text(parser, item, "title", TITLE_BYTES_MAX);
	entry.caption = read_text(parser, item, "caption", CAPTION_BYTES_MAX);
	entry.wants_inline = read_inline(parser, item);
	read_sources(parser, item, &entry);
	check_names(parser, item);
	add_entry(parser, &entry);
}

static int load(const char *text, size_t size, json_t **out_document, size_t *out_replaced_line,
                struct error *err)
{
	if (size > MANIFEST_BYTES_MAX)
		return error_msg(err, EINVAL, MANIFEST_NAME " is larger than %d MiB",
		                 (int)(MANIFEST_BYTES_MAX / MIB));
	if (size == 0)
		return error_msg(err, EINVAL, MANIFEST_NAME " is empty");
	if (memchr(text, '\0', MIN(size, 4)))
		return error_msg(err, EINVAL,
		                 MANIFEST_NAME " must be UTF-8, and looks like UTF-16");
	size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	AUTO_BUFFER struct buffer repaired = { 0 };
	*out_replaced_line = json_repair(text + mark, size - mark, &repaired);
	if (repaired.failed)
		return error_oom(err);
	json_error_t fault;
	*out_document = json_loads(buffer_text(&repaired), JSON_DECODE_INT_AS_REAL, &fault);
	if (*out_document)
		return 0;
	AUTO_BUFFER struct buffer why = { 0 };
	bool is_encoding = json_error_code(&fault) == json_error_invalid_utf8;
	return error_msg(err, EINVAL, MANIFEST_NAME " is not %s: line %d, column %d: %s",
	                 is_encoding ? "UTF-8" : "JSON", fault.line, fault.column,
	                 text_as_utf8(&why, fault.text));
}

static int check_shape(json_t *document, struct error *err)
{
	json_t *version = get_member(document, "version"),
	       *items = get_member(document, "artifacts");
	if (!json_is_array(items))
		return error_msg(err, EINVAL,
		                 MANIFEST_NAME " must be an object with a list of \"artifacts\"");
	if (version && json_number_value(version) != 1 && !is_word(version, "1") &&
	    !is_word(version, "1.0"))
		return error_msg(err, EINVAL, "the \"version\" of " MANIFEST_NAME " must be 1");
	if (json_array_size(items) > ENTRIES_MAX)
		return error_msg(err, EINVAL, MANIFEST_NAME " has more than %d entries",
		                 ENTRIES_MAX);
	return 0;
}

static void warn_of_replacement(size_t line, manifest_warning_fn *warn, void *context)
{
	char reason[160];
	(void)snprintf(reason, sizeof(reason),
	               "line %zu of " MANIFEST_NAME " has a NUL or half of a surrogate pair; "
	               "each one is read as U+FFFD",
	               line);
	warn(context, MANIFEST_NAME, "manifest_character_replaced", reason);
}

int manifest_parse(const char *text, size_t size, const char *artifacts_dir,
                   manifest_warning_fn *warn, void *context, struct manifest **out_manifest,
                   struct error *err)
{
	AUTO_JSON json_t *document = NULL;
	size_t replaced_line = 0;
	int rc = load(text, size, &document, &replaced_line, err);
	if (rc < 0)
		return rc;
	rc = check_shape(document, err);
	if (rc < 0)
		return rc;
	if (replaced_line > 0)
		warn_of_replacement(replaced_line, warn, context);

	struct manifest_parser parser = { calloc(1, sizeof(struct manifest)), warn, context,
		                          artifacts_dir };
	if (!parser.manifest)
		return error_oom(err);
	parser.manifest->index = json_object();
	json_t *items = get_member(document, "artifacts");
	for (size_t i = 0; i < json_array_size(items) && !parser.out_of_memory; i++)
		read_entry(&parser, json_array_get(items, i));
	if (parser.out_of_memory) {
		manifest_free(parser.manifest);
		return error_oom(err);
	}
	*out_manifest = parser.manifest;
	return 0;
}

void manifest_free(struct manifest *manifest)
{
	if (!manifest)
		return;
	BUFFER_EACH (void *, memory, &manifest->owned)
		free(*memory);
	buffer_free(&manifest->owned);
	buffer_free(&manifest->entries);
	json_decref(manifest->index);
	free(manifest);
}

size_t manifest_count(const struct manifest *manifest)
{
	return manifest ? BUFFER_COUNT(&manifest->entries, struct manifest_entry) : 0;
}

const struct manifest_entry *manifest_at(const struct manifest *manifest, size_t index)
{
	return &BUFFER_ITEMS(&manifest->entries, struct manifest_entry)[index];
}

const struct manifest_entry *manifest_find(const struct manifest *manifest, const char *path)
{
	json_t *place = manifest ? json_object_get(manifest->index, path) : NULL;
	return place ? manifest_at(manifest, (size_t)json_integer_value(place)) : NULL;
}
