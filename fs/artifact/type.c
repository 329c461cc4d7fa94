#include "fs/artifact/type.h"

#include <string.h>

#include "fs/base/macros.h"

#define OFFICE "application/vnd.openxmlformats-officedocument."

static const struct {
	const char *extension;
	struct artifact_type type;
} types[] = {
	{ "png", { "image", "image/png" } },
	{ "jpg", { "image", "image/jpeg" } },
	{ "jpeg", { "image", "image/jpeg" } },
	{ "gif", { "image", "image/gif" } },
	{ "webp", { "image", "image/webp" } },
	{ "svg", { "image", "image/svg+xml" } },
	{ "csv", { "table", "text/csv" } },
	{ "tsv", { "table", "text/tab-separated-values" } },
	{ "xlsx", { "table", OFFICE "spreadsheetml.sheet" } },
	{ "json", { "dataset", "application/json" } },
	{ "jsonl", { "dataset", "application/x-ndjson" } },
	{ "parquet", { "dataset", "application/vnd.apache.parquet" } },
	{ "sqlite", { "dataset", "application/vnd.sqlite3" } },
	{ "ipynb", { "notebook", "application/x-ipynb+json" } },
	{ "pdf", { "document", "application/pdf" } },
	{ "md", { "document", "text/markdown" } },
	{ "html", { "document", "text/html" } },
	{ "docx", { "document", OFFICE "wordprocessingml.document" } },
	{ "txt", { "text", "text/plain" } },
	{ "log", { "text", "text/plain" } },
	{ "zip", { "archive", "application/zip" } },
	{ "tar", { "archive", "application/x-tar" } },
	{ "gz", { "archive", "application/gzip" } },
	{ "zst", { "archive", "application/zstd" } },
};

struct artifact_type artifact_type_of(const char *name)
{
	const char *dot = strrchr(name, '.');
	for (size_t i = 0; dot && i < ARRAY_SIZE(types); i++)
		if (strcasecmp(dot + 1, types[i].extension) == 0)
			return types[i].type;
	return (struct artifact_type){ "other", "application/octet-stream" };
}
