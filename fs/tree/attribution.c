/* Each change leaves a stamp on its node or entry, in memory only. Usually one command makes all
 * the changes between two checkpoints, and no stamp is ever read. Otherwise the tree is walked
 * when the command ends. A removed path has nothing to hold a stamp, so a table records who
 * removed it. */
#include "fs/tree/attribution.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "fs/tree/internal.h"

struct running_command {
	uint32_t number;
	struct checkpoint_base base;
	bool lacks_a_removal; /* One of its removals wasn't recorded, for lack of memory. */
};

/* A path that has lost its file. It is kept while the base of a running command may have the
 * path. */
struct removal {
	struct map_link link;
	uint32_t command;                 /* The last command to remove it. */
	uint32_t first_epoch, last_epoch; /* When it first had a file, and when it last lost one. */
	char path[];
};

#define REMOVAL_OF(each) CONTAINER_OF(each, struct removal, link)

static struct running_command *find_running(struct volume *volume, uint32_t number)
{
	BUFFER_EACH (struct running_command, command, &volume->attribution.running)
		if (command->number == number)
			return command;
	return NULL;
}

static struct change_stamp next_stamp(struct volume *volume, uint32_t command)
{
	ASSERT_HELD(&volume->lock);
	struct attribution *attribution = &volume->attribution;
	struct change_stamp *last = &attribution->last;
	if (command != last->command)
		attribution->last_other_sequence = last->sequence;
	if (command != last->command || last->sequence == attribution->newest.sequence)
		*last = (struct change_stamp){ command, last->sequence + 1 };
	return *last;
}

void attribution_set_content(struct volume *volume, struct node *node, uint32_t command)
{
	if (node->row.nlink > 0 && !S_ISDIR(node->row.mode))
		node->stamp = next_stamp(volume, command);
}

void attribution_set_name(struct volume *volume, struct dir_entry *entry, uint32_t command)
{
	if (!S_ISDIR(entry->node->row.mode))
		entry->stamp = next_stamp(volume, command);
}

/* Whether a running command's base is from `first_epoch` or later, and before `last_epoch`. */
static bool has_base_within(const struct attribution *attribution, uint32_t first_epoch,
                            uint32_t last_epoch)
{
	BUFFER_EACH (const struct running_command, command, &attribution->running)
		if (first_epoch <= command->base.epoch && command->base.epoch < last_epoch)
			return true;
	return false;
}

static struct removal *find_removal(const struct map *removals, uint64_t hash, const char *path)
{
	for (struct map_link *each = map_find(removals, hash); each; each = map_find_next(each))
		if (strcmp(REMOVAL_OF(each)->path, path) == 0)
			return REMOVAL_OF(each);
	return NULL;
}

/* Returns false if there is no memory. */
static bool record_removal(struct volume *volume, const struct dir_entry *entry, uint32_t command)
{
	struct map *removals = &volume->attribution.removals;
	uint32_t epoch = (uint32_t)volume->row.epoch;
	bool is_in_a_base = has_base_within(&volume->attribution, entry->path_epoch, epoch);
	if (!is_in_a_base && removals->count == 0)
		return true;
	AUTO_BUFFER struct buffer path = { 0 };
	entry_path(entry, &path);
	if (path.failed)
		return false;
	uint64_t hash = XXH3_64bits_withSeed(path.data, path.size, volume->tree->name_seed);
	struct removal *removal = find_removal(removals, hash, path.data);
	if (!removal && is_in_a_base) {
		if (!(removal = malloc(sizeof(*removal) + path.size + 1)))
			return false;
		removal->first_epoch = entry->path_epoch;
		memcpy(removal->path, path.data, path.size + 1);
		map_add(removals, &removal->link, hash);
	}
	if (removal) {
		removal->command = command;
		removal->last_epoch = epoch;
	}
	return true;
}

void attribution_set_removal(struct volume *volume, struct dir_entry *entry, uint32_t command)
{
	if (S_ISDIR(entry->node->row.mode))
		return;
	next_stamp(volume, command);
	struct running_command *running = find_running(volume, command);
	if (!record_removal(volume, entry, command) && running)
		running->lacks_a_removal = true;
	entry->path_epoch = (uint32_t)volume->row.epoch;
}

static void prune_removals(struct attribution *attribution)
{
	struct map *removals = &attribution->removals;
	for (struct map_link *each = map_walk(removals, NULL), *next; each; each = next) {
		next = map_walk(removals, each);
		struct removal *removal = REMOVAL_OF(each);
		if (!has_base_within(attribution, removal->first_epoch, removal->last_epoch)) {
			map_remove(removals, each);
			free(removal);
		}
	}
	if (removals->count == 0)
		map_free(removals);
}

bool volume_changed_since_checkpoint(struct volume *volume)
{
	HOLD(&volume->lock);
	return volume->attribution.last.sequence != volume->attribution.newest.sequence;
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

static void add_if_own(struct volume *volume, struct dir_entry *entry, size_t path_size,
                       void *context)
{
	struct path_search *search = context;
	struct change_stamp name = entry->stamp, content = entry->node->stamp;
	if (S_ISDIR(entry->node->row.mode) ||
	    (name.sequence > content.sequence ? name : content).command != search->command)
		return;
	entry_path(entry, search->paths);
	buffer_append(search->paths, "", 1);
}

/* Appends the paths that a command removed. One that has a file again belongs to whoever put that
 * file there. */
static int add_removed(struct volume *volume, uint32_t command, struct buffer *paths,
                       struct error *err)
{
	const struct map *removals = &volume->attribution.removals;
	for (struct map_link *each = NULL; (each = map_walk(removals, each));) {
		if (REMOVAL_OF(each)->command != command)
			continue;
		const char *path = REMOVAL_OF(each)->path;
		struct dir_entry *entry;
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
	if (command->lacks_a_removal)
		return error_oom(err);
	rc = add_removed(volume, command->number, paths, err);
	return rc == 0 && paths->failed ? error_oom(err) : rc;
}

static int describe_changes(struct volume *volume, const struct running_command *command,
                            struct command_changes *changes, struct error *err)
{
	const struct attribution *attribution = &volume->attribution;
	const struct checkpoint_base *base = &command->base;
	uint32_t others_sequence = attribution->last.sequence;
	if (attribution->last.command == command->number)
		others_sequence = attribution->last_other_sequence;
	changes->base = base->number;
	changes->is_shared = others_sequence > base->sequence;
	changes->is_whole_epoch =
		!changes->is_shared && !base->records_lag && base->epoch == volume->row.epoch - 1;
	if (changes->is_whole_epoch || attribution->last.sequence == base->sequence)
		return 0;
	return list_own_paths(volume, command, &changes->paths, err);
}

int attribution_end_command(struct volume *volume, uint32_t number,
                            struct command_changes *out_changes, struct error *err)
{
	ASSERT_HELD(&volume->lock);
	struct buffer *running = &volume->attribution.running;
	struct running_command *command = find_running(volume, number);
	if (!command)
		return error_msg(err, EINVAL, "command %u never started", number);
	int rc = describe_changes(volume, command, out_changes, err);
	running->failed = false;
	buffer_splice(running, (size_t)((char *)command - running->data), sizeof(*command), NULL,
	              0);
	prune_removals(&volume->attribution);
	return rc;
}

void attribution_note_checkpoint(struct volume *volume, uint32_t number)
{
	ASSERT_HELD(&volume->lock);
	volume->attribution.newest = (struct checkpoint_base){
		.number = number,
		.sequence = volume->attribution.last.sequence,
		.records_lag = !change_queue_is_drained(volume) || !list_empty(&volume->writers) ||
		               !list_empty(&volume->unfinalized),
	};
}

void attribution_free(struct attribution *attribution)
{
	map_drain(&attribution->removals, map_free_link);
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
