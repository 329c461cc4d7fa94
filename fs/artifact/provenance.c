/* Where an artifact came from: the command that wrote it, and the hashes of its sources. */
#include <openssl/evp.h>
#include <poll.h>
#include <string.h>

#include "fs/artifact/internal.h"
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "fs/store/content/content.h"
#include "fs/tree/links.h"
#include "fs/tree/writers.h"

/* The limit for a command's text, which every record repeats. `command.started` has all of it. */
#define COMMAND_BYTES_MAX (4 * KIB)

/* How long one cycle may spend on reading sources outside /artifacts. Events mustn't wait for a
 * large source, so that is left for the flush at the end of the command. */
#define LIVE_BUDGET (25 * MILLISECOND)
#define FLUSH_BUDGET (60 * SECOND)

static void append_quoted(struct buffer *out, const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789%+,-./:=@_";
	const char *quote = *word && !word[strspn(word, plain)] ? "" : "'";
	buffer_printf(out, "%s%s", out->size > 0 ? " " : "", quote);
	for (; *word && out->size <= COMMAND_BYTES_MAX; word++)
		buffer_append(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
	buffer_printf(out, "%s", quote);
}

void publisher_add_command(struct publisher *publisher, uint32_t number, const char *const *argv)
{
	AUTO_BUFFER struct buffer line = { 0 }, text = { 0 };
	for (; *argv && line.size <= COMMAND_BYTES_MAX; argv++)
		append_quoted(&line, *argv);
	if (line.size > COMMAND_BYTES_MAX)
		buffer_splice(&line, COMMAND_BYTES_MAX, line.size - COMMAND_BYTES_MAX, "...", 3);
	int64_t id = command_id(publisher->config.volume, number);
	command_row_put(publisher->config.store, volume_id(publisher->config.volume), id,
	                text_as_utf8(&text, buffer_text(&line)));

	HOLD(&publisher->lock);
	free(publisher->commands[number % RECENT_COMMANDS].text);
	publisher->commands[number % RECENT_COMMANDS].id = id;
	publisher->commands[number % RECENT_COMMANDS].text = buffer_take(&text);
}

static bool find_recent(struct publisher *publisher, int64_t id, struct buffer *out)
{
	HOLD(&publisher->lock);
	const char *text = publisher->commands[id % RECENT_COMMANDS].text;
	return text && publisher->commands[id % RECENT_COMMANDS].id == id &&
	       buffer_append(out, text, strlen(text));
}

const char *provenance_command(struct publisher *publisher, int64_t author, struct buffer *out)
{
	if (author > 0 && !find_recent(publisher, author, out))
		IGNORE_RESULT(command_row_get(publisher->config.store,
		                              volume_id(publisher->config.volume), author, out,
		                              NULL));
	return out->data;
}

void publisher_set_reader(struct publisher *publisher, const struct source_reader *reader)
{
	HOLD(&publisher->reader_lock);
	publisher->reader = reader ? *reader : (struct source_reader){ 0 };
}

bool publisher_wants_reader(struct publisher *publisher)
{
	return volume_root_has_cached_name(publisher->config.volume, MANIFEST_NAME);
}

static void digest_free(EVP_MD_CTX **digest)
{
	EVP_MD_CTX_free(*digest);
}

static bool hash_pipe(int pipe, uint64_t size, int64_t deadline, unsigned char *out_hash)
{
	CLEANUP(digest_free) EVP_MD_CTX *digest = EVP_MD_CTX_new();
	char bytes[64 * KIB];
	bool ok = digest && EVP_DigestInit_ex(digest, EVP_sha256(), NULL);
	while (ok && size > 0) {
		struct pollfd ready = { pipe, POLLIN };
		if (clock_steady() > deadline || poll(&ready, 1, clock_poll_timeout(deadline)) <= 0)
			return false;
		ssize_t got = read(pipe, bytes, MIN(size, sizeof(bytes)));
		ok = got > 0 && EVP_DigestUpdate(digest, bytes, (size_t)got);
		size -= (uint64_t)got;
	}
	return ok && EVP_DigestFinal_ex(digest, out_hash, NULL);
}

/* Reads with the job's own rights, so that a manifest reveals nothing that the job couldn't
 * read. */
static bool hash_outside(struct publisher *publisher, const char *path, unsigned char *out_hash)
{
	HOLD(&publisher->reader_lock);
	const struct source_reader *reader = &publisher->reader;
	AUTO_CLOSE int pipe = -1;
	uint64_t size = 0;
	if (!publisher->source_deadline)
		publisher->source_deadline =
			clock_steady() + (publisher->flushing ? FLUSH_BUDGET : LIVE_BUDGET);
	int64_t deadline = publisher->source_deadline;
	return reader->open && clock_steady() < deadline &&
	       reader->open(reader->context, path, deadline, &pipe, &size, NULL) == 0 &&
	       hash_pipe(pipe, size, deadline, out_hash);
}

static bool hash_source(struct publisher *publisher, const char *path, struct blob_info *info)
{
	struct volume *volume = publisher->config.volume;
	AUTO_FILE_SNAPSHOT struct file_snapshot file = { 0 };
	uint64_t ino = 0;
	bool may_be_in_volume = path_within(path, ARTIFACTS_PATH) ||
	                        path_within(path, volume_artifacts_dir(volume) ?: ARTIFACTS_PATH);
	int rc = may_be_in_volume ? volume_resolve(volume, path, &ino, NULL) : -EXDEV;
	if (rc == -EXDEV)
		return hash_outside(publisher, path, info->sha256);
	return rc == 0 && volume_snapshot_inode(volume, ino, &file, NULL) == 0 &&
	       S_ISREG(file.mode) && file.finalized &&
	       blob_describe(publisher->config.store, file.blob, info, NULL) == 0 && info->hashed;
}

/* Gives a source's hash as a borrowed JSON value, which is no string if the source can't be
 * read. */
static json_t *find_hash(struct publisher *publisher, const char *path)
{
	AUTO_BUFFER struct buffer hex = { 0 };
	struct blob_info info;
	if (!json_object_get(publisher->source_hashes, path)) {
		json_t *hash = json_null();
		if (hash_source(publisher, path, &info))
			hash = json_string(text_hex(&hex, info.sha256, sizeof(info.sha256)));
		json_object_set_new(publisher->source_hashes, path, hash);
	}
	return json_object_get(publisher->source_hashes, path);
}

static void note_missing(struct publisher *publisher, const char *path, const char *source)
{
	AUTO_BUFFER struct buffer reason = { 0 };
	bool has_warned = json_get_flag(publisher->missing_sources, path);
	if (publisher->flushing && !has_warned &&
	    buffer_printf(&reason,
	                  "its source '%s' has no hash: it is missing, isn't a regular file, "
	                  "is still being written, or took over a minute to read",
	                  source))
		publisher_emit_warning(publisher, path, "source_unreadable", reason.data);
	json_object_set_new(publisher->missing_sources, path,
	                    json_boolean(has_warned || publisher->flushing));
}

char *provenance_sources(struct publisher *publisher, const struct manifest_entry *entry,
                         const char *kept)
{
	AUTO_JSON json_t *earlier = kept ? json_loads(kept, 0, NULL) : NULL;
	AUTO_JSON json_t *hashes = json_object();
	const char *missing = NULL;
	for (size_t i = 0; entry->source_files && entry->source_files[i]; i++) {
		const char *name = entry->source_names[i];
		json_t *hash = json_object_get(earlier, name);
		if (!hash)
			hash = find_hash(publisher, entry->source_files[i]);
		if (json_is_string(hash))
			json_object_set(hashes, name, hash);
		else
			missing = missing ?: name;
	}
	if (missing)
		note_missing(publisher, entry->path, missing);
	else
		json_object_del(publisher->missing_sources, entry->path);
	return json_object_size(hashes) > 0 ? json_dumps(hashes, JSON_COMPACT) : NULL;
}

void provenance_begin_cycle(struct publisher *publisher, bool flushing)
{
	const char *path;
	json_t *has_warned;
	void *next;
	json_object_clear(publisher->source_hashes);
	publisher->flushing = flushing;
	publisher->source_deadline = 0;
	if (!flushing)
		return;
	json_object_foreach_safe (publisher->missing_sources, next, path, has_warned) {
		if (manifest_find(publisher->manifest, path))
			publisher_queue(publisher, path);
		else
			json_object_del(publisher->missing_sources, path);
	}
}
