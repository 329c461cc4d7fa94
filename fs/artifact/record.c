#include "fs/artifact/record.h"

#include <endian.h>
#include <inttypes.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

#include "fs/base/text.h"

uint64_t artifact_key(const char *path)
{
	unsigned char hash[SHA256_DIGEST_LENGTH] = { 0 };
	uint64_t key;
	SHA256((const unsigned char *)path, strlen(path), hash);
	memcpy(&key, hash, sizeof(key));
	return be64toh(key) >> 1; /* SQLite's integers are signed. */
}

struct artifact_id artifact_id(const char *nonce, uint64_t key)
{
	struct artifact_id id;
	(void)snprintf(id.text, sizeof(id.text), "art_%.16s%016" PRIx64, nonce, key);
	return id;
}

uint64_t artifact_id_key(const char *id)
{
	return strtoull(id + strnlen(id, strlen("art_") + 2 * (size_t)JOB_NONCE_BYTES), NULL, 16);
}

const char *artifact_filename(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

bool artifact_is_ignored(const char *const *names, const char *path)
{
	for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
		size_t size = (size_t)(slash - path);
		for (const char *const *name = names; name && *name; name++)
			if (strlen(*name) == size && memcmp(*name, path, size) == 0)
				return true;
	}
	return false;
}

json_t *artifact_describe(const struct artifact_row *row)
{
	AUTO_BUFFER struct buffer hex = { 0 }, url = { 0 };
	buffer_printf(&url, ARTIFACT_URL, row->job_id, row->artifact_id);
	if (row->exact_path)
		text_hex(&hex, row->exact_path, strlen(row->exact_path));
	return json_pack(
		"{s:s, s:s, s:s, s:s*, s:s, s:s, s:s, s:I, s:s?, s:s?, s:s?, s:b, s:s, s:s,"
		" s:s, s:{s:s?, s:o}}",
		"artifact_id", row->artifact_id, "job_id", row->job_id, "path", row->path,
		"path_hex", hex.data, "filename", artifact_filename(row->path), "kind", row->kind,
		"mime_type", row->mime_type, "size_bytes", (json_int_t)row->size_bytes, "sha256",
		row->sha256, "title", row->title, "caption", row->caption, "inline", row->is_inline,
		"status", row->status, "created_at", row->created_at, "content_url", url.data,
		"provenance", "command", row->command, "input_file_hashes",
		row->sources ? json_loads(row->sources, 0, NULL) : json_object());
}
