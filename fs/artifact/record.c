#include "fs/artifact/record.h"

#include <endian.h>
#include <openssl/sha.h>
#include <string.h>

#include "fs/artifact/type.h"
#include "fs/base/text.h"

/* Borrows both arguments. */
static struct shown_name show_name(struct batch *batch, const char *exact, struct buffer *text)
{
	unsigned char hash[SHA256_DIGEST_LENGTH] = { 0 };
	uint64_t key;
	text_as_utf8(text, exact);
	if (text->failed || !SHA256((const unsigned char *)exact, strlen(exact), hash))
		batch_spoil(batch);
	memcpy(&key, hash, sizeof(key));
	return (struct shown_name){ buffer_text(text),
		                    strcmp(buffer_text(text), exact) == 0 ? NULL : exact,
		                    (int64_t)(be64toh(key) >> 1) };
}

void artifact_write_folder(struct batch *batch, const struct volume_row *volume, uint64_t ino,
                           const char *path)
{
	AUTO_BUFFER struct buffer text = { 0 };
	struct shown_name name = show_name(batch, path, &text);
	folder_row_put(batch, volume, ino, &name);
}

void artifact_write_record(struct batch *batch, const struct volume_row *volume,
                           const struct entry_row *entry, int64_t created_at)
{
	AUTO_BUFFER struct buffer text = { 0 };
	struct artifact_type type = artifact_type_of(entry->name);
	struct record_row record = {
		.entry = entry->id,
		.folder = entry->parent,
		.ino = entry->ino,
		.name = show_name(batch, entry->name, &text),
		.kind = type.kind,
		.mime_type = type.mime_type,
		.created_at = created_at,
	};
	record_row_put(batch, volume, &record);
}
