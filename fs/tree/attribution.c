/* Each change leaves a stamp on its node or entry, in memory only. As a rule one command makes all
 * the changes between two checkpoints, and no stamp is ever read. Otherwise the tree is walked when
 * the command ends. A removed path has nothing to hold a stamp, so its command keeps a list. */
#include "fs/tree/attribution.h"

#include <string.h>
#include <xxhash.h>

#include "fs/tree/internal.h"

struct running_command {
	uint32_t number;
	struct base base;
	struct buffer removed; /* paths that the base may have, each with its NUL */
};

static struct running_command *find_running(struct volume *volume, uint32_t number)
{
	BUFFER_EACH (struct running_command, command, &volume->attribution.running)
		if (command->number == number)
			return command;
	return NULL;
}

static struct stamp next_stamp(struct volume *volume, uint32_t command)
{
	struct attribution *attribution = &volume->attribution;
	struct stamp *last = &attribution->last;
	if (command != last->command)
		attribution->last_other_turn = last->turn;
	if (command != last->command || last->turn == attribution->newest.turn)
		*last = (struct stamp){ command, last->turn + 1 };
	return *last;
}

void attribute_content(struct volume *volume, struct node *node, uint32_t command)
{
	if (node->row.nlink > 0 && !S_ISDIR(node->row.mode))
		node->stamp = next_stamp(volume, command);
}

void attribute_name(struct volume *volume, struct entry *entry, uint32_t command)
{
	if (!S_ISDIR(entry->node->row.mode))
		entry->stamp = next_stamp(volume, command);
}

void attribute_removal(struct volume *volume, struct entry *entry, uint32_t command)
{
	struct running_command *running = find_running(volume, command);
	if (S_ISDIR(entry->node->row.mode))
		return;
	next_stamp(volume, command);
	if (running && entry->path_epoch <= running->base.epoch) {
		entry_path(entry, &running->removed);
		buffer_append(&running->removed, "", 1);
	}
	entry->path_epoch = (uint32_t)volume->row.epoch;
}

bool volume_changed_since_checkpoint(struct volume *volume)
{
	HOLD(&volume->lock);
	return volume->attribution.last.turn != volume->attribution.newest.turn;
}

int volume_begin_command(struct volume *volume, uint32_t command, struct error *err)
{
	HOLD(&volume->lock);
	struct attribution *attribution = &volume->attribution;
	struct running_command running = { command, attribution->newest };
	running.base.epoch = volume->row.epoch - 1;
	attribution->running.failed = false;
	return buffer_append(&attribution->running, &running, sizeof(running)) ? 0 : error_oom(err);
}

struct path_search {
	uint32_t command;
	struct buffer *paths;
};

static void add_if_own(struct volume *volume, struct entry *entry, size_t path_size, void *context)
{
	struct path_search *search = context;
	struct stamp name = entry->stamp, content = entry->node->stamp;
	if (S_ISDIR(entry->node->row.mode) ||
	    (name.turn > content.turn ? name : content).command != search->command)
		return;
	entry_path(entry, search->paths);
	buffer_append(search->paths, "", 1);
}

/* A path that has a file again belongs to whoever has put that there. */
static int add_removed(struct volume *volume, const struct buffer *removed, struct buffer *paths,
                       struct error *err)
{
	for (const char *path = NULL; (path = buffer_next_string(removed, path));) {
		struct entry *entry;
		int rc = directory_find_path(volume, path, &entry, err);
		if (rc < 0)
			return rc;
		if (!entry || S_ISDIR(entry->node->row.mode))
			buffer_add_string(paths, path);
	}
	return 0;
}

static int list_own_paths(struct volume *volume, const struct running_command *command,
                          struct buffer *paths, struct error *err)
{
	struct node *root;
	int rc = directory_get(volume, ROOT_INO, &root, err);
	if (rc < 0)
		return rc;
	rc = directory_walk(volume, root, add_if_own,
	                    &(struct path_search){ command->number, paths }, err);
	if (rc < 0)
		return rc;
	if (command->removed.failed)
		return error_oom(err);
	rc = add_removed(volume, &command->removed, paths, err);
	return rc == 0 && paths->failed ? error_oom(err) : rc;
}

static int describe_changes(struct volume *volume, const struct running_command *command,
                            struct command_changes *changes, struct error *err)
{
	const struct attribution *attribution = &volume->attribution;
	const struct base *base = &command->base;
	uint32_t others_turn = attribution->last.command == command->number
	                               ? attribution->last_other_turn
	                               : attribution->last.turn;
	changes->base = base->number;
	changes->is_shared = others_turn > base->turn;
	changes->is_whole_epoch =
		!changes->is_shared && !base->records_lag && base->epoch == volume->row.epoch - 1;
	if (changes->is_whole_epoch || attribution->last.turn == base->turn)
		return 0;
	return list_own_paths(volume, command, &changes->paths, err);
}

int attribution_end_command(struct volume *volume, uint32_t number,
                            struct command_changes *out_changes, struct error *err)
{
	struct buffer *running = &volume->attribution.running;
	struct running_command *command = find_running(volume, number);
	if (!command)
		return error_say(err, EINVAL, "command %u never started", number);
	int rc = describe_changes(volume, command, out_changes, err);
	buffer_free(&command->removed);
	running->failed = false;
	buffer_splice(running, (size_t)((char *)command - running->data), sizeof(*command), NULL,
	              0);
	return rc;
}

void attribution_note_checkpoint(struct volume *volume, uint32_t number)
{
	volume->attribution.newest = (struct base){
		.number = number,
		.turn = volume->attribution.last.turn,
		.records_lag = !news_are_published(volume) || !list_empty(&volume->writers) ||
		               !list_empty(&volume->unsettled),
	};
}

void attribution_free(struct attribution *attribution)
{
	BUFFER_EACH (struct running_command, command, &attribution->running)
		buffer_free(&command->removed);
	buffer_free(&attribution->running);
}

static XXH64_canonical_t hash_path(const char *path)
{
	XXH64_canonical_t hash;
	XXH64_canonicalFromHash(&hash, XXH3_64bits(path, strlen(path)));
	return hash;
}

static int compare_hashes(const void *one, const void *other)
{
	return memcmp(one, other, sizeof(XXH64_canonical_t));
}

void path_hashes_make(const struct buffer *paths, struct buffer *out_hashes)
{
	for (const char *path = NULL; (path = buffer_next_string(paths, path));) {
		XXH64_canonical_t hash = hash_path(path);
		buffer_append(out_hashes, &hash, sizeof(hash));
	}
	BUFFER_SORT(out_hashes, XXH64_canonical_t, compare_hashes);
}

bool path_hashes_have(const struct buffer *hashes, const char *path)
{
	XXH64_canonical_t hash = hash_path(path);
	return BUFFER_FIND(hashes, XXH64_canonical_t, &hash, compare_hashes) != NULL;
}
