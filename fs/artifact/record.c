#include "fs/artifact/record.h"

#include <openssl/sha.h>
#include <string.h>

#include "fs/artifact/type.h"
#include "fs/base/text.h"

void artifact_write_record(struct batch *batch, const struct volume_row *volume,
                           const struct record_row *file, const char *path)
{
	AUTO_BUFFER struct buffer text = { 0 };
	struct artifact_type type = artifact_type_of(path);
	struct record_row record = *file;
	record.path = text_as_utf8(&text, path);
	record.exact_path = strcmp(record.path, path) == 0 ? NULL : path;
	record.kind = type.kind;
	record.mime_type = type.mime_type;

	unsigned char hash[SHA256_DIGEST_LENGTH];
	if (text.failed || !SHA256((const unsigned char *)path, strlen(path), hash)) {
		batch_spoil(batch);
		return;
	}
	memcpy(record.path_key, hash, PATH_KEY_BYTES);
	record_row_put(batch, volume, &record);
}
