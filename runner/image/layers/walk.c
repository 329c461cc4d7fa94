#include "runner/image/layers/walk.h"

#include <string.h>

#include "fs/base/path.h"
#include "fs/tree/volume.h"

/* A directory that the walk is in. */
struct walk_level {
	struct merged_node before, after;
	size_t path_size;
	struct buffer names;  /* Each with its NUL. */
	struct buffer sorted; /* const char *, into `names`. A name may be there several times. */
	size_t next;
};

struct walk {
	struct buffer levels; /* struct walk_level, the deepest last. */
	struct buffer path;
	walk_visitor *visit;
	void *context;
};

static size_t depth_of(const struct walk *walk)
{
	return BUFFER_COUNT(&walk->levels, struct walk_level);
}

static struct walk_level *deepest(const struct walk *walk)
{
	return &BUFFER_ITEMS(&walk->levels, struct walk_level)[depth_of(walk) - 1];
}

static void leave_level(struct walk *walk)
{
	buffer_free(&deepest(walk)->names);
	buffer_free(&deepest(walk)->sorted);
	walk->levels.size -= sizeof(struct walk_level);
}

/* How many of their lowest parts two nodes share. */
static size_t count_shared(const struct merged_node *a, const struct merged_node *b)
{
	size_t shared = 0;
	while (shared < MIN(a->count, b->count) &&
	       merged_part_equal(a->parts[a->count - 1 - shared], b->parts[b->count - 1 - shared]))
		shared++;
	return shared;
}

static bool add_name(void *names, const char *name, const struct stat *stat, uint64_t position)
{
	return !path_is_name(name) || buffer_add_string(names, name);
}

/* Appends the names in a directory's parts, but for the lowest `shared`. */
static int list_parts(const struct merged_node *node, size_t shared, struct buffer *names,
                      struct error *err)
{
	for (size_t i = 0; merged_is_directory(node) && i < node->count - shared; i++) {
		struct merged_part part = node->parts[i];
		int rc = volume_list(part.volume, part.ino, &(struct dir_cursor){ 0 }, add_name,
		                     names, err);
		if (rc < 0 && !merged_part_is_gone(part, rc))
			return rc;
	}
	return names->failed ? error_oom(err) : 0;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int enter_level(struct walk *walk, const struct walk_item *item, struct error *err)
{
	struct walk_level empty = { *item->before, *item->after, walk->path.size };
	if (!buffer_append(&walk->levels, &empty, sizeof(empty)))
		return error_oom(err);
	struct walk_level *level = deepest(walk);
	size_t shared = count_shared(item->before, item->after);
	int rc = list_parts(item->before, shared, &level->names, err)
	                 ?: list_parts(item->after, shared, &level->names, err);
	if (rc < 0)
		return rc;
	for (const char *name = NULL; (name = buffer_next_string(&level->names, name));)
		buffer_append(&level->sorted, &name, sizeof(name));
	BUFFER_SORT(&level->sorted, const char *, compare_names);
	return level->sorted.failed ? error_oom(err) : 0;
}

/* Returns NULL after the last. */
static const char *next_name(struct walk_level *level)
{
	const char **names = BUFFER_ITEMS(&level->sorted, const char *);
	size_t count = BUFFER_COUNT(&level->sorted, const char *);
	if (level->next == count)
		return NULL;
	const char *name = names[level->next];
	while (level->next < count && strcmp(names[level->next], name) == 0)
		level->next++;
	return name;
}

static int visit_pair(struct walk *walk, const char *name, const struct merged_node *before,
                      const struct merged_node *after, struct error *err)
{
	struct walk_item item = { buffer_text(&walk->path), name, depth_of(walk), before, after };
	int rc = walk->visit(walk->context, &item, err);
	if (rc != 0 || !(merged_is_directory(before) || merged_is_directory(after)))
		return MIN(rc, 0);
	return enter_level(walk, &item, err);
}

static int visit_name(struct walk *walk, const char *name, struct error *err)
{
	const struct walk_level *level = deepest(walk);
	struct merged_node before = { 0 }, after = { 0 };
	int rc = merged_lookup(&level->before, name, &before, err)
	                 ?: merged_lookup(&level->after, name, &after, err);
	if (rc < 0 || count_shared(&before, &after) == MAX(before.count, after.count))
		return rc;
	walk->path.size = level->path_size;
	if (!buffer_printf(&walk->path, "%s%s", level->path_size ? "/" : "", name))
		return error_oom(err);
	return visit_pair(walk, name, &before, &after, err);
}

int merged_walk(const struct merged_node *before, const struct merged_node *after,
                walk_visitor *visit, void *context, struct error *err)
{
	struct walk walk = { .visit = visit, .context = context };
	int rc = visit_pair(&walk, "", before, after, err);
	while (depth_of(&walk) > 0) {
		const char *name = rc == 0 ? next_name(deepest(&walk)) : NULL;
		if (name)
			rc = visit_name(&walk, name, err);
		else
			leave_level(&walk);
	}
	buffer_free(&walk.levels);
	buffer_free(&walk.path);
	return rc;
}

struct hard_link {
	struct map_link link;
	uint64_t value[];
};

static bool has_other_names(const struct merged_node *node)
{
	return !merged_is_directory(node) && node->stat.st_nlink > 1;
}

static uint64_t key_of(const struct merged_node *node)
{
	return (uint64_t)volume_id(node->parts[0].volume) << INO_BITS | node->parts[0].ino;
}

const void *hard_links_find(const struct map *links, const struct merged_node *node)
{
	struct map_link *link = has_other_names(node) ? map_find(links, key_of(node)) : NULL;
	return link ? CONTAINER_OF(link, struct hard_link, link)->value : NULL;
}

int hard_links_add(struct map *links, const struct merged_node *node, const void *value,
                   size_t size, struct error *err)
{
	if (!has_other_names(node))
		return 0;
	struct hard_link *added = malloc(sizeof(*added) + size);
	if (!added)
		return error_oom(err);
	memcpy(added->value, value, size);
	map_add(links, &added->link, key_of(node));
	return 0;
}
