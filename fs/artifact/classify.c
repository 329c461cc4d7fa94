#include "fs/artifact/classify.h"

#include <stdio.h>
#include <string.h>

#include "fs/artifact/sniffer.h"
#include "fs/base/text.h"

#define OFFICE "application/vnd.openxmlformats-officedocument."
#define OPEN_DOCUMENT "application/vnd.oasis.opendocument."

enum type_class {
	BINARY,
	TEXT,        /* The bytes can't tell text formats apart, so the name does. */
	RASTER,      /* An image of pixels that browsers show. */
	OTHER_IMAGE, /* An image of pixels for other programs. */
	SVG,
	PDF,
};

/* The first row for an extension, or for a type, is the one that counts. */
static const struct file_format {
	const char *extension, *mime_type, *kind;
	enum type_class type_class;
} formats[] = {
	{ ".png", "image/png", "image", RASTER },
	{ ".jpg", "image/jpeg", "image", RASTER },
	{ ".jpeg", "image/jpeg", "image", RASTER },
	{ ".gif", "image/gif", "image", RASTER },
	{ ".webp", "image/webp", "image", RASTER },
	{ ".avif", "image/avif", "image", RASTER },
	{ ".bmp", "image/bmp", "image", RASTER },
	{ ".tif", "image/tiff", "image", OTHER_IMAGE },
	{ ".tiff", "image/tiff", "image", OTHER_IMAGE },
	{ ".heic", "image/heic", "image", OTHER_IMAGE },
	{ ".ico", "image/vnd.microsoft.icon", "image", OTHER_IMAGE },
	{ ".svg", "image/svg+xml", "image", SVG },
	{ ".csv", "text/csv", "table", TEXT },
	{ ".tsv", "text/tab-separated-values", "table", TEXT },
	{ ".xlsx", OFFICE "spreadsheetml.sheet", "table" },
	{ ".xls", "application/vnd.ms-excel", "table" },
	{ ".ods", OPEN_DOCUMENT "spreadsheet", "table" },
	{ ".json", "application/json", "dataset", TEXT },
	{ ".jsonl", "application/x-ndjson", "dataset", TEXT },
	{ ".ndjson", "application/x-ndjson", "dataset", TEXT },
	{ ".parquet", "application/vnd.apache.parquet", "dataset" },
	{ ".arrow", "application/vnd.apache.arrow.file", "dataset" },
	{ ".sqlite", "application/vnd.sqlite3", "dataset" },
	{ ".h5", "application/x-hdf5", "dataset" },
	{ ".ipynb", "application/x-ipynb+json", "notebook", TEXT },
	{ ".pdf", "application/pdf", "document", PDF },
	{ ".md", "text/markdown", "document", TEXT },
	{ ".markdown", "text/markdown", "document", TEXT },
	{ ".html", "text/html", "document", TEXT },
	{ ".htm", "text/html", "document", TEXT },
	{ ".rtf", "text/rtf", "document" },
	{ ".docx", OFFICE "wordprocessingml.document", "document" },
	{ ".pptx", OFFICE "presentationml.presentation", "document" },
	{ ".odt", OPEN_DOCUMENT "text", "document" },
	{ ".txt", "text/plain", "text", TEXT },
	{ ".log", "text/plain", "text", TEXT },
	{ ".css", "text/css", "text", TEXT },
	{ ".js", "text/javascript", "text", TEXT },
	{ ".xml", "text/xml", "text", TEXT },
	{ ".yaml", "application/yaml", "text", TEXT },
	{ ".yml", "application/yaml", "text", TEXT },
	{ ".zip", "application/zip", "archive" },
	{ ".tar", "application/x-tar", "archive" },
	{ ".gz", "application/gzip", "archive" },
	{ ".bz2", "application/x-bzip2", "archive" },
	{ ".xz", "application/x-xz", "archive" },
	{ ".zst", "application/zstd", "archive" },
	{ ".7z", "application/x-7z-compressed", "archive" },
};

static bool has_extension(const char *filename, const char *extension)
{
	size_t size = strlen(filename), tail = strlen(extension);
	return size >= tail && strcasecmp(filename + size - tail, extension) == 0;
}

static struct file_format format_of_name(const char *filename)
{
	const char *extension = strrchr(filename, '.');
	for (size_t i = 0; extension && i < ARRAY_SIZE(formats); i++)
		if (strcasecmp(extension, formats[i].extension) == 0)
			return formats[i];
	return (struct file_format){ "", MIME_UNKNOWN, "other" };
}

static struct file_format format_of_type(const char *mime_type)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (strcmp(mime_type, formats[i].mime_type) == 0)
			return formats[i];
	if (text_starts(mime_type, "image/"))
		return (struct file_format){ "", mime_type, "image", OTHER_IMAGE };
	if (text_starts(mime_type, "text/") || strcmp(mime_type, "application/javascript") == 0)
		return (struct file_format){ "", mime_type, "text", TEXT };
	return (struct file_format){ "", mime_type, "other" };
}

bool mime_type_is_raster(const char *mime_type)
{
	return format_of_type(mime_type).type_class == RASTER;
}

/* Uses the file's name to decide what its bytes leave open. */
static struct file_format refine(struct file_format found, const struct file_format *named)
{
	if (strcmp(found.mime_type, MIME_MOSTLY_TEXT) == 0)
		found = format_of_type(named->type_class == TEXT ? "text/plain" : MIME_UNKNOWN);
	/* Markdown may start with a tag. Under any other name HTML stays HTML, which is worth
	 * knowing of a failed download, for example. */
	bool is_html = strcmp(found.mime_type, "text/html") == 0;
	if (found.type_class == TEXT && named->type_class == TEXT &&
	    (!is_html || strcmp(named->mime_type, "text/markdown") == 0))
		return *named;
	bool is_opaque = strcmp(found.mime_type, MIME_UNKNOWN) == 0 ||
	                 strcmp(found.mime_type, "application/zip") == 0;
	if (is_opaque && named->type_class == BINARY && *named->extension)
		found.kind = named->kind;
	return found;
}

/* A JPEG that is called .png is an image all the same. An SVG is not: it can hold script. */
static bool matches_name(enum type_class found, enum type_class named)
{
	if (named == BINARY || named == TEXT || found == named)
		return true;
	return named != PDF && (found == RASTER || found == OTHER_IMAGE);
}

static bool is_allowed(const struct classify_input *input)
{
	for (const char *const *each = input->allow_extensions; each && *each; each++)
		if (has_extension(input->filename, *each))
			return true;
	return !input->allow_extensions;
}

static void reject_extension(const char *filename, struct classification *classification)
{
	AUTO_BUFFER struct buffer text = { 0 };
	const char *extension = strrchr(filename, '.');
	classification->reason_code = "extension_not_allowed";
	text_as_utf8(&text, extension ? extension : "a name without an extension");
	bool fits = text.size < sizeof(classification->reason) / 2;
	(void)snprintf(classification->reason, sizeof(classification->reason),
	               "the policy's artifacts.allow_extensions doesn't allow %s",
	               fits ? buffer_text(&text) : "its extension");
}

void classify_file(const struct classify_input *input, struct classification *out_classification)
{
	struct file_format named = format_of_name(input->filename);
	struct file_format found =
		input->sniffed ? refine(format_of_type(input->sniffed), &named) : named;
	bool has_kind = input->kind && strcmp(input->kind, "image") != 0;
	*out_classification = (struct classification){
		.kind = has_kind ? input->kind : found.kind,
		.mime_type = found.mime_type,
	};
	if (!is_allowed(input)) {
		reject_extension(input->filename, out_classification);
	} else if (!input->incomplete && !matches_name(found.type_class, named.type_class)) {
		out_classification->reason_code = "type_mismatch";
		(void)snprintf(out_classification->reason, sizeof(out_classification->reason),
		               "its name says %s, but its bytes are %s", named.mime_type,
		               found.mime_type);
	} else {
		out_classification->is_raster = input->sniffed && found.type_class == RASTER;
	}
}
